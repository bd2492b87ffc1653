"""The range of each tensor over the calibration samples."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from modelbuild.api.lazy import np
from modelbuild.api.step import Job
from modelbuild.check.verify import samples
from modelbuild.check.verify.samples import Tensors

Ranges = dict[str, tuple[float, float]]

EXTREMES = ""
LEAST_ERROR = "ranges were clipped to the least squared error"
USUAL = "ranges leave out wild samples"
NARROWER = (LEAST_ERROR, USUAL)
"""The methods, by the words for them, that are tried if the least and greatest values miss the goal."""
WILD = 3
"""A sample is wild for a tensor if it peaks at over this many times the median sample's peak."""
SHIFT = 20
"""A histogram's bin is a float32 less this many bits: eight bins for each power of two."""


def calibration(job: Job) -> Iterator[Tensors]:
    """The inputs of the calibration samples, with one in memory at a time."""
    for count, sample in enumerate(samples.stream(job.inputs["calibration"]), 1):
        job.progress(f"calibrating on sample {count}")
        yield sample.inputs


def measure(
    run: Callable[[Tensors], Iterable[tuple[str, np.ndarray]]], job: Job, method: str = EXTREMES
) -> Ranges:
    """The range of the finite values of each tensor that `run` yields. A range includes zero."""
    extremes: dict[str, array[float]] = defaultdict(lambda: array("f"))
    histograms: dict[str, Any] = defaultdict(int)
    for inputs in calibration(job):
        for name, value in run(inputs):
            if not np.isfinite(ends := [value.min(initial=0), value.max(initial=0)]).all():
                value = value[np.isfinite(value)]
                ends = [value.min(initial=0), value.max(initial=0)]
            if method != USUAL and (known := extremes[name]):
                known[:] = array("f", [min(known[0], ends[0]), max(known[1], ends[1])])
            else:
                extremes[name].extend(ends)
            if method == LEAST_ERROR:
                bins = np.ravel(value).astype(np.float32, copy=False).view(np.uint32) >> SHIFT
                histograms[name] += np.bincount(bins, minlength=2 ** (32 - SHIFT))
    ranges = {name: _usual(np.reshape(ends, (-1, 2))) for name, ends in extremes.items()}
    return ranges | {name: _least_error(counts, *ranges[name]) for name, counts in histograms.items()}


def _usual(ends: np.ndarray) -> tuple[float, float]:
    """`ends` has the least and the greatest value of each sample."""
    peaks = np.abs(ends).max(1).astype(np.float64)
    usual = ends[peaks <= WILD * (np.median(peaks) or np.inf)]
    return float(usual.min()), float(usual.max())


def _least_error(counts: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """The range at which rounding and clipping together add the least squared error. Zero is exact."""
    bins = np.flatnonzero(counts).astype(np.uint32)
    bins = bins[bins << 1 + SHIFT != 0]
    values = np.clip((bins << SHIFT | 1 << SHIFT - 1).view(np.float32).astype(np.float64), low, high)
    shares = np.geomspace(1, 0.25, 17)
    lows, highs = (grid.reshape(-1, 1) for grid in np.meshgrid(low * shares, high * shares))
    errors = (values - np.clip(values, lows, highs)) ** 2 + ((highs - lows) / 255) ** 2 / 12
    best = int((errors @ counts[bins]).argmin())
    return lows[best].item(), highs[best].item()
