"""Quantizing as much of a model as its outputs can bear, whatever the format."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from modelbuild.errors import BuildError, listed
from modelbuild.graph import files
from modelbuild.int8 import quality
from modelbuild.step import Job, Output, Result
from modelbuild.targets.target import Upstream
from modelbuild.verify import samples
from modelbuild.verify.samples import Runner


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
    artifact: Path
    run: Runner
    in_float: list[Layer]
    """The layers that compute in float, by choice or because the quantizer cannot take them."""


Quantize = Callable[[list[Layer], Path], Quantized]
"""Quantizes all but these layers, into that empty folder."""


def inputs(upstream: Upstream, target: str) -> dict[str, Output]:
    """What an INT8 step reads."""
    calibration = upstream.calibration_for(("targets", target, "precision"))
    return {"model": upstream.model, "reference": upstream.reference, "calibration": calibration}


def deliver(job: Job, layers: Sequence[Layer], quantize: Quantize) -> Result:
    """Leave in `job.out` the first of `choices` that keeps every channel above the floor.

    If none does, the first that is of use is taken, with a warning. `layers` are in graph order.
    """
    floor = quality.FLOOR if job.options["min_snr"] is None else job.options["min_snr"]
    tried = []
    for index, (note, kept) in enumerate(choices(layers)):
        folder = job.scratch / f"int8-{index}"
        folder.mkdir()
        model = quantize(kept, folder)
        measured = quality.measure(model.run, samples.stream(job.inputs["reference"]))
        tried.append((note, model, measured))
        if not measured.failure(floor) and not measured.weak(floor):
            break
    note, model, measured = min(tried, key=lambda each: _rank(each[2], floor))
    layer_errors = _layer_errors(job, model.artifact)
    if failure := measured.failure(floor):
        worst = max(layer_errors, key=lambda layer: layer["error"], default=None)
        raise BuildError(
            f"INT8 loses too much: {failure}.\n"
            + (
                f"The layer with the largest error is {worst['name']} ({worst['error']:.0%}).\n"
                if worst
                else ""
            )
            + "Calibrate on samples like those that the model will meet, use fp16, or lower `min_snr`."
        )
    for path in model.artifact.parent.iterdir():
        path.rename(job.out / path.name)
    notes = [f"{note}, since with everything in INT8 {_flaw(tried[0][2], floor)}."] if note else []
    return _result(job, model, measured, floor, notes, layer_errors)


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
        yield "The two ends of the graph were left in float", ends
    if after and light != ends:
        yield "Only convolutions and matrix products were quantized", light


def front(layers: Sequence[Layer]) -> list[Layer]:
    """The layers that no heavy one precedes, such as preprocessing."""
    after = _reached(layers, lambda layer: (layer.reads, layer.writes))
    return [layer for layer in layers if layer not in after]


def _reached(layers: Sequence[Layer], sides: Callable[[Layer], tuple[tuple, tuple]]) -> set[Layer]:
    """The heavy layers, and those that they lead to."""
    reached, tensors = set(), set()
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


def _layer_errors(job: Job, artifact: Path) -> list[dict]:
    from modelbuild.diff import explain

    sample = next(samples.stream(job.inputs["reference"]))
    return explain.layer_errors(job.inputs["model"] / files.MODEL, artifact, sample.inputs)


def _result(
    job: Job, model: Quantized, measured: quality.Quality, floor: float, notes: list[str], layers: list[dict]
) -> Result:
    figures = measured.figures(floor)
    size, float_size = (
        sum(path.stat().st_size for path in folder.iterdir()) for folder in (job.out, job.inputs["model"])
    )
    summary = ["int8", f"{size / float_size:.0%} of the float size"]
    if measured.signals:
        summary.append(
            "verified, SNR {snr_db} dB (worst channel {worst_channel_snr_db} dB)".format(**figures)
        )
    summary += [f'{share:.1%} of "{name}" changes' for name, share in measured.changed.items()]
    in_float = list(map(str, model.in_float))
    if in_float:
        notes = [*notes, f"Stayed in float: {listed(in_float)}."]
    weak = [f"{channel.name} ({channel.snr} dB)" for channel in measured.weak(floor)]
    warnings = [f"INT8 leaves these channels below {floor:g} dB: {listed(weak, 5)}."] if weak else []
    facts = {"float_nodes": in_float, "layers": layers, "size_ratio": round(size / float_size, 3)}
    return Result(", ".join(summary), notes, warnings, figures, facts)
