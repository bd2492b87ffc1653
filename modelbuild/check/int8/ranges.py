"""The range of each tensor over the calibration samples."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from modelbuild.api.lazy import np
from modelbuild.api.step import Job
from modelbuild.check.verify import samples
from modelbuild.check.verify.samples import Tensors

Ranges = dict[str, tuple[float, float]]


def calibration(job: Job) -> Iterator[Tensors]:
    """The inputs of the calibration samples, with one in memory at a time."""
    for count, sample in enumerate(samples.stream(job.inputs["calibration"]), 1):
        job.progress(f"calibrating on sample {count}")
        yield sample.inputs


def measure(run: Callable[[Tensors], Iterable[tuple[str, np.ndarray]]], job: Job) -> Ranges:
    """The least and the greatest finite value of each tensor that `run` yields. A range includes zero."""
    ranges: Ranges = {}
    for inputs in calibration(job):
        for name, value in run(inputs):
            extremes = [value.min(initial=0), value.max(initial=0)]
            if not np.isfinite(extremes).all():
                extremes = value[np.isfinite(value)]
            low, high = ranges.get(name, (0.0, 0.0))
            ranges[name] = float(np.min(extremes, initial=low)), float(np.max(extremes, initial=high))
    return ranges
