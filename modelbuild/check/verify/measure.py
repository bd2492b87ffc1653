"""How far one output is from what it should be.

An error is the largest difference, as a share of the size of like values:

1. Values are alike unless they are shown to be of another kind, so the size is usually the output's largest.
2. A mask, such as -1e9 among logits, is held to its own size and sets no other value's.
3. Channels that a wide gap sets below the rest, as scores lie below boxes, have their own size.
   So has a channel of many scores, whatever lies beside it. Any axis may be that of the channels.

For integers, the error is the share of values that differ.
"""

from __future__ import annotations

import math

from modelbuild.api.lazy import np

GAP = 16
"""The ratio of sizes from which values are of two kinds."""
ODDS = 1e4
"""The odds against chance that a gap needs. N values of one kind all fall R times below the rest about
once in R**N, so one logit that happens to be near zero is not a kind of its own."""
MANY = 32
"""How many values in 0..1 show a channel to hold scores."""
MASK = 1e3
"""The least size of a mask."""
HEADROOM = 3
"""A small channel is computed from larger values, and carries their rounding: it gets this much more room."""
SATURATED = 1e-2
"""The least size of a channel, and of a sigmoid's output. onnxruntime computes that in steps of 2**-25, so
where a detector sees nothing, the expected values are themselves mere rounding."""


class Difference:
    """Gathers one output over the samples, each of which adds to what is known of its channels.

    An infinity must be matched. Where NaN is expected nothing is, since runtimes disagree on it.
    """

    def __init__(self) -> None:
        self.whole = 0.0
        """The error if all of the output's values were alike."""
        self._unmasked = 0.0
        self._axes: dict[tuple[int, int, int], _Channels] = {}

    def add(self, actual: np.ndarray, expected: np.ndarray) -> None:
        if actual.shape != expected.shape:
            self.whole = max(self.whole, 1.0)
        elif expected.size and expected.dtype.kind != "f":
            self.whole = max(self.whole, float(np.mean(actual != expected)))
        elif expected.size:
            self._add_floats(np.atleast_1d(actual), np.atleast_1d(expected))

    def _add_floats(self, actual: np.ndarray, expected: np.ndarray) -> None:
        if not (finite := np.isfinite(expected)).all():
            if np.any((actual != expected) & np.isinf(expected)):
                self.whole = math.inf
            actual, expected = np.where(finite, actual, 0), np.where(finite, expected, 0)
        distance = np.abs(np.subtract(actual, expected, dtype=np.result_type(actual, expected, np.float32)))
        if not np.isfinite(distance).all():
            self.whole = math.inf
            return
        self.whole = max(self.whole, float(distance.max()) / _size(expected))
        if (masks := _masks(expected)) is not None:
            distance, expected = np.where(masks, 0, distance), np.where(masks, 0, expected)
            self._unmasked = max(self._unmasked, float(distance.max()) / _size(expected))
        for axis, length in enumerate(expected.shape):
            if length > 1:
                channels = self._axes.setdefault((axis, expected.ndim, length), _Channels(length))
                channels.add(distance, expected, axis)

    def worst(self) -> tuple[float, str]:
        """The error, and the channel that has it, as an index such as "[:,4,:]", if it is one channel's."""
        error, place = max(self.whole, self._unmasked), ""
        for (axis, rank, _), channels in self._axes.items():
            errors = channels.errors()
            if errors[index := int(errors.argmax())] > error * (1 + 1e-6):
                error = float(errors[index])
                place = f"[{','.join(str(index) if each == axis else ':' for each in range(rank))}]"
        return error, place

    @property
    def error(self) -> float:
        return self.worst()[0]


def error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The error on one sample."""
    difference = Difference()
    difference.add(np.asarray(actual), np.asarray(expected))
    return difference.error


class _Channels:
    """What the samples have shown of each index on one axis."""

    def __init__(self, length: int) -> None:
        self._distance, self._low, self._high, self._nonzero = np.zeros((4, length))
        self._count = 0

    def add(self, distance: np.ndarray, expected: np.ndarray, axis: int) -> None:
        others = tuple(each for each in range(expected.ndim) if each != axis)
        self._distance = np.maximum(self._distance, distance.max(others))
        self._low = np.minimum(self._low, expected.min(others))
        self._high = np.maximum(self._high, expected.max(others))
        self._nonzero += np.count_nonzero(expected, others)
        self._count += expected.size // expected.shape[axis]

    def errors(self) -> np.ndarray:
        peaks = np.maximum(self._high, -self._low)
        # A channel that is mostly zero may be the tip of larger values that a ReLU has cut.
        evidence = np.where(2 * self._nonzero > self._count, self._nonzero, self._nonzero > 0)
        are_scores = (self._low >= 0) & (self._high <= 1) & (evidence >= MANY)
        sizes = np.where(are_scores, peaks, _peaks_of_kinds(peaks, evidence))
        # Below 1, the root: a score of 0.01 that is off by a twentieth of itself is as good as exact.
        sizes = np.maximum(HEADROOM * np.maximum(sizes, np.sqrt(sizes)), SATURATED)
        return self._distance / np.minimum(sizes, max(peaks.max(), SATURATED) if peaks.any() else 1)


def _peaks_of_kinds(peaks: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """For each channel, the peak of the largest that no gap parts it from. A channel of zeros has no kind."""
    order = np.argsort(peaks)[np.count_nonzero(peaks == 0) :]
    ladder, sizes = peaks[order], np.full(len(peaks), peaks.max())
    steps = np.diff(np.log(ladder))
    is_gap = (steps >= math.log(GAP)) & (steps * np.cumsum(evidence[order])[:-1] >= math.log(ODDS))
    tops = np.append(np.flatnonzero(is_gap), len(ladder) - 1)
    sizes[order] = ladder[tops[np.searchsorted(tops, np.arange(len(ladder)))]]
    return sizes


def _masks(expected: np.ndarray) -> np.ndarray | None:
    """The huge values, if they are of one sign and all the others are far smaller."""
    sizes = np.abs(expected)
    if (peak := float(sizes.max())) < MASK:
        return None
    huge = sizes > peak / GAP
    rest = float(sizes.max(where=~huge, initial=0))
    return huge if 0 < rest < peak / GAP**2 and not np.ptp(np.sign(expected[huge])) else None


def _size(expected: np.ndarray) -> float:
    size = float(np.abs(expected).max()) or 1.0
    if size < SATURATED and expected.min() >= 0 and not np.any(expected.astype(np.float64) % 2**-25):
        return SATURATED
    return size
