"""Two models on one input, layer by layer: the record that `modelbuild diff --json` prints."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from modelbuild.diff import divergence, feed, measure, search
from modelbuild.diff.align import Alignment
from modelbuild.diff.measure import Match
from modelbuild.diff.trace import Grid, Model, Tensor, Trace
from modelbuild.verify.compare import rounded
from modelbuild.verify.samples import Tensors

MOST_FUSED = 8


def compare(a: Model, b: Model, source: Path | Tensors | None = None) -> dict[str, Any]:
    """`source` is a file, or arrays by name. Without it the input is seeded."""
    with np.errstate(all="ignore"):
        alignment = align(a, b, source)
        ours, theirs = alignment.a.weights, alignment.b.weights
        weights = search.candidates(ours, theirs)
        pairs = alignment.pairs()
        first = divergence.first(alignment, weights)
        listed = {tensor for match in pairs for tensor in (match.a, match.b)}
        return {
            "precision": alignment.precision.name,
            "pairs": [_pair(match, listed, alignment) for match in pairs],
            "first_divergence": first and first.name,
            "divergence": first and _divergence(first, alignment, weights),
            "unpaired": [
                tensor.name
                for tensor in alignment.b.activations
                if tensor not in alignment.found and not tensor.is_input
            ],
            "weights": list(map(_weights, search.one_to_one(ours, list(weights.values())))),
        }


def align(a: Model, b: Model, source: Path | Tensors | None) -> Alignment:
    inputs = feed.shared(a.inputs, b.inputs)
    values = _values(inputs, source)
    ours, theirs = _traces(a, b, inputs, values)
    # Only a run shows the range of a float input that a model quantizes itself.
    inputs = [
        replace(entry, inner=_inner_grid(ours.inputs[place]) or _inner_grid(theirs.inputs[entry.place_b]))
        for place, entry in enumerate(inputs)
    ]
    if not all(map(np.array_equal, values, better := _values(inputs, source))):
        ours, theirs = _traces(a, b, inputs, better)
    fed = [
        measure.best(tensor, theirs.inputs[entry.place_b])
        for tensor, entry in zip(ours.inputs, inputs, strict=True)
    ]
    return Alignment(ours, theirs, fed, is_seeded=source is None)


def _values(inputs: Sequence[feed.Shared], source: Path | Tensors | None) -> list[np.ndarray]:
    if source is None:
        return feed.seeded(inputs)
    return feed.read(source, inputs) if isinstance(source, Path) else feed.given(source, inputs)


def _traces(
    a: Model, b: Model, inputs: Sequence[feed.Shared], values: list[np.ndarray]
) -> tuple[Trace, Trace]:
    ours, theirs = [], {}
    for entry, value in zip(inputs, values, strict=True):
        if {entry.a.port.dtype, entry.b.port.dtype} & {"uint8", "int8"} and not (
            entry.a.grid or entry.b.grid
        ):
            value = np.rint(value)  # so that a model which takes floats sees the same pixels
        ours.append(feed.fitted(value, entry.a))
        theirs[entry.place_b] = feed.fitted(value, entry.b)
    return a.trace(ours), b.trace(theirs[place] for place in sorted(theirs))


def _inner_grid(tensor: Tensor) -> Grid | None:
    grids = (reader.grid or _inner_grid(reader) for reader in tensor.readers if reader.is_input)
    return next(filter(None, grids), None)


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
