"""Quantizing as much of a model as its outputs can bear, whatever the format."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich import filesize

from modelbuild.api.errors import listed
from modelbuild.api.model import Model
from modelbuild.api.step import Job, Output, Result
from modelbuild.api.target import Upstream
from modelbuild.check.artifact import runner
from modelbuild.check.diff import explain
from modelbuild.check.int8 import held_back, quality
from modelbuild.check.verify import samples
from modelbuild.check.verify.compare import Mismatch
from modelbuild.graph import files


@dataclass(frozen=True)
class Layer:
    """A node of any format. It is `heavy` if it is a convolution or a matrix product."""

    name: str
    op: str
    reads: tuple[Hashable, ...]
    writes: tuple[Hashable, ...]
    heavy: bool

    def __str__(self) -> str:
        return f"{self.name} ({self.op})"


@dataclass(frozen=True)
class Quantized:
    artifact: Model
    in_float: list[Layer]
    """The layers that compute in float, by choice or because the quantizer cannot take them."""


Quantize = Callable[[list[Layer], Path], Quantized]
"""Quantizes all but these layers, into that empty folder."""


def inputs(upstream: Upstream, target: str) -> dict[str, Output]:
    """What an INT8 step reads."""
    calibration = upstream.calibration_for(("targets", target, "precision"))
    return {"model": upstream.model, "reference": upstream.reference, "calibration": calibration}


@dataclass(frozen=True)
class _Attempt:
    measures: list[str]
    """How it departs from plain INT8."""
    model: Quantized
    measured: quality.Quality


def deliver(
    job: Job, layers: Sequence[Layer], quantize: Quantize, variants: Mapping[str, Quantize] | None = None
) -> Result:
    """Leave in `job.out` the first of `choices` that passes with no weak channel.

    If none does, the first that is of use is taken, with a warning. `layers` are in graph order.
    `variants` are further ways to quantize, by the words for them, and are tried for each choice.
    """
    floor = quality.FLOOR if job.options["min_snr"] is None else job.options["min_snr"]
    ways = {"": quantize, **(variants or {})}
    grading = held_back.Grading(job.inputs["reference"], job.inputs["calibration"])
    tried: list[_Attempt] = []
    for (choice, kept), variant in itertools.product(choices(layers), ways):
        (folder := job.scratch / f"int8-{len(tried)}").mkdir()
        model = ways[variant](kept, folder)
        measured = quality.measure(runner(model.artifact), grading)
        tried.append(_Attempt([words for words in (choice, variant) if words], model, measured))
        if not measured.failure(floor) and not measured.weak(floor):
            break
    best = min(tried, key=lambda attempt: _rank(attempt.measured, floor))
    layer_errors = _explained(job, best, floor)
    for path in best.model.artifact.path.parent.iterdir():
        path.rename(job.out / path.name)
    notes = []
    if best.measures:
        notes.append(f"In plain INT8 {_flaw(tried[0].measured, floor)}, so {' and '.join(best.measures)}.")
    result = _result(job, best, floor, notes, layer_errors)
    if len(best.model.in_float) == len(layers):
        result.warnings.append("No node could be quantized: the whole model stayed in float.")
    return result


def choices(layers: Sequence[Layer]) -> Iterator[tuple[str, list[Layer]]]:
    """What to leave in float, with the words for it.

    1. Nothing.
    2. The ends: what no heavy layer precedes, and what none follows. There a detector joins boxes
       and scores, which one scale cannot serve.
    3. All but the heavy layers. This spares a transformer's masks and residual stream.
    """
    yield "", []
    after = set(layers) - set(front(layers))
    before = _reached(layers[::-1], lambda layer: (layer.writes, layer.reads))
    ends = [layer for layer in layers if layer not in after or layer not in before]
    light = [layer for layer in layers if not layer.heavy]
    if after and ends:
        yield "the two ends of the graph were left in float", ends
    if after and light != ends:
        yield "only convolutions and matrix products were quantized", light


def front(layers: Sequence[Layer]) -> list[Layer]:
    """The layers that no heavy one precedes, such as preprocessing."""
    after = _reached(layers, lambda layer: (layer.reads, layer.writes))
    return [layer for layer in layers if layer not in after]


def _reached(layers: Sequence[Layer], sides: Callable[[Layer], tuple[tuple, tuple]]) -> set[Layer]:
    """The heavy layers, and those that they lead to."""
    reached = set()
    tensors: set[Hashable] = set()
    for layer in layers:
        sources, sinks = sides(layer)
        if layer.heavy or not tensors.isdisjoint(sources):
            reached.add(layer)
            tensors.update(sinks)
    return reached


def _rank(measured: quality.Quality, floor: float) -> tuple[bool, float]:
    if measured.failure(floor):
        return True, -min(measured.signals.values(), default=0)
    return False, bool(measured.weak(floor))


def _flaw(measured: quality.Quality, floor: float) -> str:
    return measured.failure(floor) or "the channel {0.name} has {0.snr} dB".format(measured.channels[0])


def _explained(job: Job, attempt: _Attempt, floor: float) -> list[dict[str, Any]]:
    """The error of each layer or, if the attempt is of no use, a failure that says where it goes wrong."""
    source, artifact = job.inputs["model"] / files.MODEL, attempt.model.artifact
    sample = next(samples.stream(job.inputs["reference"]))
    if failure := attempt.measured.failure(floor):
        advice = "Calibrate on samples like those that the model will meet, use fp16, or lower `min_snr`."
        with explain.first_divergence(source, artifact):
            raise Mismatch(f"INT8 loses too much: {failure}.\n{advice}", sample)
    return explain.layer_errors(source, artifact, sample.inputs)


def _result(
    job: Job, attempt: _Attempt, floor: float, notes: list[str], layers: list[dict[str, Any]]
) -> Result:
    model, measured = attempt.model, attempt.measured
    figures = measured.figures(floor)
    size, float_size = (
        sum(path.stat().st_size for path in folder.iterdir()) for folder in (job.out, job.inputs["model"])
    )
    summary = [f"int8, {filesize.decimal(size)} ({size / float_size:.0%} of float)"]
    if measured.signals:
        summary.append(
            "verified, SNR {snr_db} dB (worst channel {worst_channel_snr_db} dB)".format(**figures)
        )
    summary += [f'{share:.1%} of "{name}" changes' for name, share in measured.changed.items()]
    in_float = list(map(str, model.in_float))
    if in_float:
        notes = [*notes, f"Stayed in float: {listed(in_float)}."]
    weak = [f"{channel.name} ({channel.snr} dB)" for channel in measured.weak(floor)]
    warnings = [f"INT8 leaves these channels weak: {listed(weak, 5)}."] if weak else []
    facts = {"float_nodes": in_float, "layers": layers, "size_ratio": round(size / float_size, 3)}
    return Result(", ".join(summary), notes, warnings, figures, facts)
