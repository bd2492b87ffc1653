"""Running two models on the same values."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from modelbuild.api.model import Model
from modelbuild.api.trace import Grid, Tensor, Trace
from modelbuild.check.diff import feed, measure
from modelbuild.check.diff.measure import Match

Source = Callable[[Sequence[feed.Shared]], list[np.ndarray]]
"""Gives one value for each input."""


class Models:
    def __init__(self, a: Model, b: Model) -> None:
        self._a, self._b = a, b
        self._inputs = feed.shared(
            *([feed.Input(port, model.grids.get(port.name)) for port in model.inputs] for model in (a, b))
        )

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
        fed = list(zip(self._inputs, values, strict=True))
        ours = {entry.a.port.name: entry.fitted(value, entry.a) for entry, value in fed}
        theirs = {entry.b.port.name: entry.fitted(value, entry.b) for entry, value in fed}
        return self._a.trace(ours), self._b.trace({port.name: theirs[port.name] for port in self._b.inputs})


def _inner_grid(tensor: Tensor) -> Grid | None:
    grids = (reader.grid or _inner_grid(reader) for reader in tensor.readers if reader.is_input)
    return next(filter(None, grids), None)
