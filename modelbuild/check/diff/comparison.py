"""Two models on one input, layer by layer: the record that `modelbuild diff --json` prints."""

from __future__ import annotations

import gc
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from modelbuild.api.model import Model
from modelbuild.api.trace import Tensor
from modelbuild.check.diff import divergence, search, sources
from modelbuild.check.diff.align import INT8, Alignment
from modelbuild.check.diff.measure import Match
from modelbuild.check.diff.run import Models, Source
from modelbuild.check.verify.compare import rounded
from modelbuild.check.verify.samples import Tensors

MOST_FUSED = 8


def compare(a: Model, b: Model, source: Path | Tensors | None = None) -> dict[str, Any]:
    """`source` is a file, or arrays by name.

    Without it the input is seeded. Quantized models then diverge only if they do on every kind of noise,
    since one kind may merely leave the ranges that they were calibrated for.
    """
    models = Models(a, b)
    if isinstance(source, Path):
        return _compare(models, partial(sources.read, source), is_seeded=False)
    if source is not None:
        return _compare(models, partial(sources.given, source), is_seeded=False)
    records = []
    for noise in sources.NOISES:
        records.append(record := _compare(models, partial(sources.seeded, noise), is_seeded=True))
        if record["precision"] != INT8.name or not record["divergence"]:
            return record
    return max(records, key=lambda record: sum(pair["agrees"] for pair in record["pairs"]))


def _compare(models: Models, source: Source, is_seeded: bool) -> dict[str, Any]:
    try:
        with np.errstate(all="ignore"):
            return _record(Alignment(*models.run(source), is_seeded))
    finally:
        gc.collect()  # Tensors and their readers refer to each other, and are large.


def _record(alignment: Alignment) -> dict[str, Any]:
    ours, theirs = alignment.a.weights, alignment.b.weights
    weights = search.candidates(ours, theirs)
    pairs = alignment.pairs()
    first = divergence.first(alignment, weights)
    listed = {tensor for match in pairs for tensor in (match.a, match.b)}
    layers = [tensor for tensor in alignment.b.activations if tensor.data.size and not tensor.is_input]
    return {
        "precision": alignment.precision.name,
        "pairs": [_pair(match, listed, alignment) for match in pairs],
        "first_divergence": first and first.name,
        "divergence": first and _divergence(first, alignment, weights),
        "unpaired": [tensor.name for tensor in layers if tensor not in alignment.found],
        "weights": list(map(_weights, search.one_to_one(ours, list(weights.values())))),
    }


def _pair(match: Match, listed: set[Tensor], alignment: Alignment) -> dict[str, Any]:
    return _figures(match) | {
        "jump": _number(alignment.jump(match)),
        "agrees": match.b in alignment.agreeing,
        "a_ops": _fused(match.a, listed),
        "b_ops": _fused(match.b, listed),
    }


def _divergence(tensor: Tensor, alignment: Alignment, weights: dict[Tensor, list[Match]]) -> dict[str, Any]:
    record: dict[str, Any] = {"a": None, "b": tensor.name, "op": tensor.op, "shape": list(tensor.data.shape)}
    record["after"] = [anchor.name for anchor in alignment.anchors[tensor]]
    if match := alignment.nearest.get(tensor):
        record |= _figures(match) | {"clipped": _number(match.clipped())}
    errors = [min(match.error for match in weights[own]) for own in tensor.weights if own in weights]
    return record | {"weights_error": _number(max(errors)) if errors else None}


def _weights(match: Match) -> dict[str, Any]:
    """The scale is that of the side which stores integers: one number, or one for each channel."""
    grids = [tensor.grid for tensor in (match.b, match.a) if tensor.grid]
    scales = [float(f"{scale:.9g}") for scale in grids[0].scale.flat] if grids else [None]
    return _figures(match) | {
        "kind": "bias" if match.b.data.size == max(match.b.data.shape) else "weight",
        "scale": scales if len(scales) > 1 else scales[0],
    }


def _figures(match: Match) -> dict[str, Any]:
    steps = match.steps()
    return {
        "a": match.a.name,
        "b": match.b.name,
        "shape": list(match.b.data.shape),
        "error": _number(match.error),
        "steps": round(steps, 2) if steps is not None and math.isfinite(steps) else None,
    }


def _fused(tensor: Tensor, listed: set[Tensor]) -> list[str]:
    """The operators that lead to `tensor` from the pair before it."""
    ops = [tensor.op]
    while len(ops) < MOST_FUSED and (
        earlier := [source for source in tensor.sources if source not in listed]
    ):
        tensor = earlier[0]
        if tensor.is_input:
            break
        ops.append(tensor.op)
    return ops[::-1]


def _number(value: float) -> float | None:
    """JSON has no infinity."""
    return rounded(value) if math.isfinite(value) else None
