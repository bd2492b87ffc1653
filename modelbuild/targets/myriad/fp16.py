"""The step that simulates FP16. The device computes in it, and a check on the CPU hides what that does."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from modelbuild.api.errors import listed
from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.api.step import Job, Result
from modelbuild.check.verify import compare, samples
from modelbuild.check.verify.detections import Detections
from modelbuild.check.verify.measure import Difference
from modelbuild.check.verify.samples import Sample, Tensors
from modelbuild.graph import files, interface
from modelbuild.graph.run import RunError, Session
from modelbuild.targets.myriad import rounding
from modelbuild.targets.myriad.origin import Origins, label

OVERFLOW = 65520.0
"""The least value that rounds to infinity."""
NOTABLE = 0.05
"""The error past which rounding alone earns a warning."""
LISTED = 5


@dataclass
class Observed:
    """What the runs showed."""

    peaks: dict[str, float]
    """Each tensor's largest magnitude, in the order in which they are computed."""
    differences: dict[str, Difference] = field(default_factory=dict)
    overflows: dict[str, str] = field(default_factory=dict)
    """The first tensor to overflow in some run, and that run's input."""
    failure: str | None = None

    def add(self, description: str, results: Tensors, expected: Tensors) -> None:
        for name, peak in self.peaks.items():
            self.peaks[name] = max(peak, size := float(results[rounding.peak(name)]))
            if size >= OVERFLOW:
                self.overflows[name] = description if size > peak else self.overflows[name]
                # The tensors after it are computed from an infinity.
                break
        for name, value in expected.items():
            self.differences.setdefault(name, Difference()).add(results[name], value)

    @property
    def errors(self) -> dict[str, float]:
        return {name: difference.error for name, difference in self.differences.items()}

    @property
    def error(self) -> float:
        return max(self.errors.values(), default=0.0)

    @property
    def first_overflow(self) -> str | None:
        return next((name for name in self.peaks if name in self.overflows), None)


def simulate(
    model: onnx.ModelProto, cases: Iterable[tuple[str, Sample]]
) -> tuple[rounding.Rounded, Observed]:
    """`model` is used up."""
    detections = Detections.of(model)
    found = rounding.instrument(model)
    session = Session(model)
    del model
    seen = Observed(dict.fromkeys(found.tensors, 0.0))
    for description, sample in cases:
        try:
            seen.add(description, *detections.aligned(session(sample.inputs), sample.outputs, compare.FP16))
        except RunError as error:
            # Such as an index that rounding moves out of its table.
            seen.failure = f"the network fails on {description} once its tensors are rounded to FP16: {error}"
            break
    return found, seen


def run(job: Job) -> Result:
    ports = interface.inputs(files.load_outline(job.inputs["model"] / files.MODEL))
    found, seen = simulate(files.load(job.inputs["model"]), cases(job, ports))
    if seen.failure:
        return Result("fails in FP16", warnings=[seen.failure])

    origins = Origins(job.inputs["source"])
    facts = _facts(origins, found, seen)
    first = facts["first_overflow"]
    summary = f'"{first}" overflows' if first else f"no overflow, rounding error {seen.error:.2g}"
    return Result(f"simulated: {summary}", warnings=list(_warnings(origins, found, seen)), facts=facts)


def cases(job: Job, ports: list[Port]) -> Iterator[tuple[str, Sample]]:
    """The reference's samples, then the two ends of a feed's range: noise averages out in a sum."""
    ends: dict[str, list[float]] = {port.name: [] for port in ports if port.name in job.options["images"]}
    ends |= {port.name: [0, 255] for port in ports if port.dtype == "uint8"}
    last = None
    for number, sample in enumerate(samples.stream(job.inputs["reference"]), 1):
        if sample.fits(ports):
            last = sample
            for name, values in ends.items():
                values += sample.inputs[name].min(), sample.inputs[name].max()
            yield f"sample {number}", sample
    if last and ends:
        for colour, pick in (("white", max), ("black", min)):
            flat = {name: np.full_like(last.inputs[name], pick(values)) for name, values in ends.items()}
            yield f"an all-{colour} input", Sample({**last.inputs, **flat})


def _warnings(origins: Origins, found: rounding.Rounded, seen: Observed) -> Iterator[str]:
    if name := seen.first_overflow:
        yield (
            f"{_tensor(origins, name)} is the first tensor to overflow FP16: it reaches "
            f"{seen.peaks[name]:.3g} on {seen.overflows[name]}, and the device stops at 65504. "
            "Scale the values down before it."
        )
    elif seen.error > NOTABLE:
        output = max(seen.errors, key=seen.errors.__getitem__)
        effect = f"by {seen.error:.0%}" if math.isfinite(seen.error) else "to NaN"
        yield f'rounding to FP16 changes the output "{output}" {effect}.'
    # A guard fails on inputs that no sample may have. Weights that vanish matter only if the error shows it.
    vanished = {
        name: size for name, size in found.vanished.items() if name in found.guards or seen.error > NOTABLE
    }
    if vanished:
        yield (
            f"FP16 turns these constants into 0: {_constants(origins, vanished)}. "
            f"To survive, a constant must be at least {rounding.SMALLEST:.2g}."
        )
    if found.clipped:
        yield f"FP16 cuts these constants to 65504: {_constants(origins, found.clipped)}."


def _facts(origins: Origins, found: rounding.Rounded, seen: Observed) -> dict[str, Any]:
    largest: dict[str, float] = {}
    for name in sorted(seen.peaks, key=seen.peaks.__getitem__, reverse=True):
        largest.setdefault(origins.tensor(name), seen.peaks[name])
    return {
        "first_overflow": seen.first_overflow and origins.tensor(seen.first_overflow),
        "error": figure(seen.error),
        "outputs": {name: figure(value) for name, value in seen.errors.items()},
        "largest": [{"tensor": name, "max": figure(size)} for name, size in list(largest.items())[:LISTED]],
        "underflowing_constants": list(found.vanished),
        "overflowing_constants": list(found.clipped),
    }


def _tensor(origins: Origins, name: str) -> str:
    node, known = origins.find(name), origins.tensor(name)
    if node is None or known not in node.output:
        return f'"{known}"'
    return f'"{known}", from {label(node) if node.name else node.op_type},'


def _constants(origins: Origins, sizes: Mapping[str, float]) -> str:
    def described(name: str) -> str:
        node = origins.find(name)
        return f'"{name}" ({sizes[name]:.2g}{f", at {label(node)}" if node else ""})'

    return listed(map(described, sizes), 3)


def figure(value: float) -> Any:
    """JSON has no infinity."""
    return compare.rounded(value) if math.isfinite(value) else "infinite"
