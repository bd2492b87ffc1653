"""Rescaling a network that overflows or underflows FP16, where the simulation shows that this helps."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from modelbuild.api.lazy import onnx
from modelbuild.check.verify import compare
from modelbuild.check.verify.samples import Sample
from modelbuild.graph import files
from modelbuild.graph.run import RunError, Session
from modelbuild.targets.myriad import fp16, rounding, scaling

RULE = "Tensors that would overflow or underflow FP16 are held times a power of two."
FAINT = 2.0**-11
"""Most values of a tensor whose largest is below this are near the least that FP16 holds in full."""

Cases = Callable[[], Iterator[tuple[str, Sample]]]


def rescaled(folder: Path, cases: Cases) -> tuple[onnx.ModelProto, list[str]] | None:
    """A better form of the model in `folder`, and the tensors that it rescales."""
    with contextlib.suppress(RunError):
        peaks = _peaks(folder, cases)
        if not peaks:
            return None
        before = fp16.simulate(files.load(folder), cases())[1]
        if not before.overflows and before.error <= compare.FP16:
            return None
        model = files.load(folder)
        if not (tensors := scaling.scale(model, peaks)):
            return None
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        after = fp16.simulate(copy, cases())[1]
        # An overflow on a white image shows in no error: the reference has no such sample.
        enough = max(before.error / 2, compare.FP16 if before.overflows else 0)
        if not after.overflows and not after.failure and after.error < enough:
            return model, tensors
    return None


def _peaks(folder: Path, cases: Cases) -> dict[str, float] | None:
    """Each tensor's largest magnitude. None if the first case leaves all far from FP16's limits."""
    model = files.load(folder)
    peaks = dict.fromkeys(rounding.instrument(model, rounds=False).tensors, 0.0)
    session = Session(model)
    del model
    for _, sample in cases():
        results = session(sample.inputs)
        peaks = {name: max(peak, float(results[rounding.peak(name)])) for name, peak in peaks.items()}
        if all(peak == 0 or FAINT < peak < scaling.HIGH for peak in peaks.values()):
            return None
    return peaks if any(peaks.values()) else None
