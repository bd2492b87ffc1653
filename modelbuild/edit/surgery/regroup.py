"""What a Reshape should give once its input has another size.

A Reshape splits and joins neighbouring dimensions, so input and output fall into groups of equal size.
A group that grows in the input grows in the output, where the first of these that applies takes it:

1. A dimension that grew from 1 (a batch) goes to a 1 at the same place.
2. Dimensions that an earlier tensor had are given that tensor's new sizes: the Reshape undoes a join.
3. The dimension that is written -1.
4. The outermost one that can.
"""

import bisect
import itertools
import math
from fractions import Fraction

Shape = tuple[int, ...]


class Regrouper:
    """Is told each tensor's old and new shape, in the order in which they are computed."""

    def __init__(self) -> None:
        self._runs: dict[tuple[Shape, int], Shape] = {}

    def learn(self, old: Shape, new: Shape) -> None:
        if old != new and len(old) == len(new):
            for start, end in itertools.combinations(range(len(old) + 1), 2):
                if old[start:end] != new[start:end]:
                    self._runs[old[start:end], math.prod(new[start:end])] = new[start:end]

    def follow(self, old: Shape, new: Shape, out: Shape, free: int | None) -> Shape | None:
        """What `new` becomes where `old` became `out`, whose axis `free` is -1. None if nothing fits."""
        if len(old) != len(new) or 0 in old:
            return None
        groups = _Groups(old, out)
        result = list(out)
        growth = dict.fromkeys(groups.cuts, Fraction(1))
        for axis, (was, now) in enumerate(zip(old, new, strict=True)):
            if was == now:
                continue
            if (one := groups.claim_one(axis, free)) is not None:
                result[one] = now
            else:
                growth[groups.joined_by(axis, free)] *= Fraction(now, was)
        for cut, following in itertools.pairwise(groups.cuts):
            beside = groups.ones[cut], groups.spans[cut], groups.ones[following]
            for axis, size in self._grown(out, *beside, growth[cut], free).items():
                if size != out[axis]:
                    result[axis] = size
        return tuple(result) if math.prod(result) == math.prod(new) else None

    def _grown(
        self,
        out: Shape,
        before: list[int],
        span: list[int],
        after: list[int],
        ratio: Fraction,
        free: int | None,
    ) -> dict[int, int]:
        """New sizes for the axes `span`. The axes `before` and `after` are the 1s beside it."""
        size = math.prod(out[axis] for axis in span) * ratio
        if size.denominator == 1:
            for axes in (before + span + after, before + span, span + after, span):
                if run := self._runs.get((tuple(out[axis] for axis in axes), int(size))):
                    return dict(zip(axes, run, strict=True))
        for axis in [axis for axis in before + span + after if axis == free] + span:
            if (out[axis] * ratio).denominator == 1:
                return {axis: int(out[axis] * ratio)}
        return {}


class _Groups:
    """A group goes by its cut: the product of all dimensions before it."""

    def __init__(self, old: Shape, out: Shape) -> None:
        self._old = old
        self._starts = _starts(old)
        starts = _starts(out)
        self.cuts = sorted(set(self._starts) & set(starts))
        self.ones: dict[int, list[int]] = {cut: [] for cut in self.cuts}
        """The output's axes of size 1 between two groups, which could belong to either."""
        self.spans: dict[int, list[int]] = {cut: [] for cut in self.cuts}
        for axis, size in enumerate(out):
            cut = self._cut(starts[axis])
            (self.ones if size == 1 and starts[axis] == cut else self.spans)[cut].append(axis)

    def _cut(self, start: int) -> int:
        return self.cuts[bisect.bisect_right(self.cuts, start) - 1]

    def _is_between(self, axis: int) -> bool:
        return self._old[axis] == 1 and self._starts[axis] in self.ones

    def claim_one(self, axis: int, free: int | None) -> int | None:
        """The output's 1 that stands for the input's `axis`, if there is one."""
        if not self._is_between(axis) or not (ones := self.ones[self._starts[axis]]):
            return None
        position = min(axis - self._starts.index(self._starts[axis]), len(ones) - 1)
        return ones.pop(ones.index(free) if free is not None and free in ones else position)

    def joined_by(self, axis: int, free: int | None) -> int:
        """The group of the input's `axis`. A 1 joins the next if that is split, else the one before."""
        cut = self._cut(self._starts[axis])
        if self._is_between(axis) and cut > 1 and len(self.spans[cut]) < 2 and free not in self.spans[cut]:
            return self._cut(cut - 1)
        return cut


def _starts(shape: Shape) -> list[int]:
    return [math.prod(shape[:axis]) for axis in range(len(shape) + 1)]
