"""Running two models on the same values."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from modelbuild.api.trace import Grid, Model, Tensor, Trace
from modelbuild.check.diff import feed, measure
from modelbuild.check.diff.measure import Match

Source = Callable[[Sequence[feed.Shared]], list[np.ndarray]]
"""Gives one value for each input."""


class Models:
    def __init__(self, a: Model, b: Model) -> None:
        self._a, self._b = a, b
        self._inputs = feed.shared(a.inputs, b.inputs)

    def run(self, source: Source) -> tuple[Trace, Trace, list[Match]]:
        """The two traces, and their inputs matched.

        Only a run shows the range of a float input that a model quantizes itself. If that changes what
        `source` gives, they run again.
        """
        values = source(self._inputs)
        a, b = self._traces(values)
        self._inputs = [
            replace(entry, inner=_inner_grid(tensor) or _inner_grid(b.inputs[entry.place_b]))
            for tensor, entry in zip(a.inputs, self._inputs, strict=True)
        ]
        if not all(map(np.array_equal, values, better := source(self._inputs))):
            a, b = self._traces(better)
        fed = zip(a.inputs, self._inputs, strict=True)
        return a, b, [measure.best(tensor, b.inputs[entry.place_b]) for tensor, entry in fed]

    def _traces(self, values: list[np.ndarray]) -> tuple[Trace, Trace]:
        ours, theirs = [], {}
        for entry, value in zip(self._inputs, values, strict=True):
            ours.append(entry.fitted(value, entry.a))
            theirs[entry.place_b] = entry.fitted(value, entry.b)
        return self._a.trace(ours), self._b.trace(theirs[place] for place in sorted(theirs))


def _inner_grid(tensor: Tensor) -> Grid | None:
    grids = (reader.grid or _inner_grid(reader) for reader in tensor.readers if reader.is_input)
    return next(filter(None, grids), None)
