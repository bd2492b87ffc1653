"""Inputs for a model whose input shapes have changed, and what the original makes of them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Hashable, Mapping

from modelbuild.api.lazy import np
from modelbuild.api.port import Port
from modelbuild.check.verify import seeded
from modelbuild.check.verify.samples import Sample, Tensors
from modelbuild.edit.surgery.operation import Original
from modelbuild.graph.run import RunError, Session

UNNAMED = (None, "?")
"""Dynamic dimensions that say nothing of being equal to others. Paddle writes the second."""


class Resized:
    """The new inputs `ports`. A dynamic dimension is at the size that the original had, or ran at."""

    def __init__(self, original: Original, ports: list[Port]) -> None:
        self._original = original
        self._ports = ports
        self.old: Tensors | None = None
        """Inputs on which the original runs, if any are known."""
        with contextlib.suppress(RunError):
            self.old = original.samples()[0].inputs
        self._sizes: dict[Hashable, int] = {}
        self.newly_dynamic: set[Hashable] = set()
        declared = {port.name: port.shape for port in original.inputs}
        for port in ports:
            for axis, dim in enumerate(port.shape or ()):
                if not isinstance(dim, int):
                    self._sizes.setdefault(_symbol(port, axis), self._size(port, axis))
                    if (was := declared[port.name]) and isinstance(was[axis], int):
                        self.newly_dynamic.add(_symbol(port, axis))

    def _size(self, port: Port, axis: int) -> int:
        if self.old:
            return self.old[port.name].shape[axis]
        return self._original.check_inputs.sizes.get(str(_symbol(port, axis)), seeded.SIZES[0] if axis else 1)

    def draw(self, seed: int, sizes: Mapping[Hashable, int] | None = None) -> Tensors:
        sizes = {**self._sizes, **(sizes or {})}
        shapes = {
            port.name: [
                dim if isinstance(dim, int) else sizes[_symbol(port, axis)]
                for axis, dim in enumerate(port.shape or ())
            ]
            for port in self._ports
        }
        values = dict(seeded.draw(self._ports, shapes, seed, {}))
        for name, value in (self.old or {}).items():
            if value.dtype.kind == "i" and value.size:  # may be an index, and these are known to be valid
                values[name] = np.asarray(np.random.RandomState(seed).choice(value.ravel(), shapes[name]))
        return values

    def probes(self) -> dict[Hashable, Tensors]:
        """For each dynamic dimension, inputs in which it alone is doubled, or as `verify.sizes` has it."""
        probes = {}
        for symbol, size in self._sizes.items():
            other = self._original.check_inputs.sizes.get(str(symbol), size)
            probes[symbol] = self.draw(2, {symbol: 2 * size if other == size else other})
        return probes

    @functools.cached_property
    def _session(self) -> Session:
        return Session(self._original.folder)

    def as_it_is(self, inputs: Tensors) -> Tensors | None:
        """The original's outputs, if it takes these inputs."""
        if Sample(inputs).fits(self._original.inputs):
            with contextlib.suppress(RunError):
                return self._session(inputs)
        return None

    def item_by_item(self, inputs: Tensors, shapes: Mapping[str, tuple[int, ...]]) -> Tensors:
        """The original's outputs, if the inputs differ from its own only in the batch, which is axis 0.

        An output is left out unless just one axis of its new shape, in `shapes`, has grown with the batch.
        """
        old = self.old or {}
        changed = [name for name in old if inputs[name].shape != old[name].shape]
        batches = {(len(old[name]), len(inputs[name])) for name in changed}
        if len(batches) != 1 or any(inputs[name].shape[1:] != old[name].shape[1:] for name in changed):
            return {}
        ((was, now),) = batches
        parts = [
            self._session(
                {**inputs, **{name: inputs[name][np.arange(start, start + was) % now] for name in changed}}
            )
            for start in range(0, now, was)
        ]
        outputs = {}
        for name, shape in shapes.items():
            part_shapes = {np.shape(part[name]) for part in parts}
            for axis, size in enumerate(shape):
                if size * was % now == 0 and part_shapes == {_with(shape, axis, size * was // now)}:
                    outputs[name] = np.concatenate([part[name] for part in parts], axis).take(
                        range(size), axis
                    )
        return outputs


def _symbol(port: Port, axis: int) -> Hashable:
    dim = (port.shape or [])[axis]
    return (port.name, axis) if dim in UNNAMED else dim


def _with(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])
