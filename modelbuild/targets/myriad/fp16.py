"""The step that simulates FP16. The device computes in it, and a check on the CPU hides what that does."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from modelbuild.errors import listed
from modelbuild.graph import files, interface
from modelbuild.graph.interface import Port
from modelbuild.graph.run import RunError, Session
from modelbuild.lazy import np
from modelbuild.step import Job, Result
from modelbuild.targets.myriad import rounding
from modelbuild.targets.myriad.origin import Origins, label
from modelbuild.verify import compare, samples
from modelbuild.verify.samples import Sample

OVERFLOW = 65520.0
"""The least value that rounds to infinity."""
NOTABLE = 0.05
"""The error past which rounding alone earns a warning."""
LISTED = 5


def run(job: Job) -> Result:
    model = files.load(job.inputs["model"])
    ports = interface.inputs(model)
    found = rounding.instrument(model)
    session = Session(model)
    del model
    peaks = dict.fromkeys(found.tensors, 0.0)
    errors: dict[str, float] = {}
    overflows = []
    for description, sample in _cases(job, ports):
        try:
            results = session(sample.inputs)
        except RunError as failure:
            # Such as an index that rounding moves out of its table.
            text = f"the network fails on {description} once its tensors are rounded to FP16: {failure}"
            return Result("fails in FP16", warnings=[text])
        for index, name in enumerate(found.tensors):
            size = max(0.0, float(results[rounding.peak(name)]))
            peaks[name] = max(peaks[name], size)
            if size >= OVERFLOW:
                overflows.append((index, name, size, description))
                # The tensors after it are computed from an infinity.
                break
        for name, expected in sample.outputs.items():
            same_shape = results[name].shape == expected.shape
            error = compare.error(results[name], expected) if same_shape else 1.0
            errors[name] = max(errors.get(name, 0.0), error)
    return _result(Origins(job.inputs["source"]), found, peaks, errors, min(overflows, default=None))


def _cases(job: Job, ports: list[Port]) -> Iterator[tuple[str, Sample]]:
    """The reference's samples, then the ends of an image's range, which noise stays far from."""
    last = None
    for number, sample in enumerate(samples.stream(job.inputs["reference"]), 1):
        if sample.fits(ports):
            last = sample
            yield f"sample {number}", sample
    images = [port.name for port in ports if port.name in job.options["images"] or port.dtype == "uint8"]
    if last and images:
        for colour, value in (("white", 255), ("black", 0)):
            flat = {name: np.full_like(last.inputs[name], value) for name in images}
            yield f"an all-{colour} input", Sample({**last.inputs, **flat})


def _result(
    origins: Origins,
    found: rounding.Rounded,
    peaks: Mapping[str, float],
    errors: Mapping[str, float],
    overflow: tuple[int, str, float, str] | None,
) -> Result:
    error = max(errors.values(), default=0.0)
    warnings = []
    if overflow:
        _, name, size, description = overflow
        warnings.append(
            f"{_tensor(origins, name)} is the first tensor to overflow FP16: it reaches {size:.3g} on "
            f"{description}, and the device stops at 65504. Scale the values down before it."
        )
    elif error > NOTABLE:
        output = max(errors, key=errors.__getitem__)
        effect = f"by {error:.0%}" if math.isfinite(error) else "to NaN"
        warnings.append(f'rounding to FP16 changes the output "{output}" {effect}.')
    if found.vanished:
        warnings.append(
            f"FP16 turns these constants into 0: {_constants(origins, found.vanished)}. "
            f"One that guards a division or a root must be at least {rounding.SMALLEST:.2g}."
        )
    if found.clipped:
        warnings.append(f"FP16 cuts these constants to 65504: {_constants(origins, found.clipped)}.")

    largest: dict[str, float] = {}
    for name in sorted(peaks, key=peaks.__getitem__, reverse=True):
        largest.setdefault(origins.tensor(name), peaks[name])
    first = origins.tensor(overflow[1]) if overflow else None
    facts = {
        "first_overflow": first,
        "error": _figure(error),
        "outputs": {name: _figure(value) for name, value in errors.items()},
        "largest": [{"tensor": name, "max": _figure(size)} for name, size in list(largest.items())[:LISTED]],
        "underflowing_constants": list(found.vanished),
        "overflowing_constants": list(found.clipped),
    }
    summary = f'"{first}" overflows' if first else f"no overflow, rounding error {error:.2g}"
    return Result(f"simulated: {summary}", warnings=warnings, facts=facts)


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


def _figure(value: float) -> Any:
    """JSON has no infinity."""
    return compare.rounded(value) if math.isfinite(value) else "infinite"
