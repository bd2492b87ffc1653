"""One input for two models, which may differ in its name, layout, type and quantization."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.port import Port
from modelbuild.api.trace import Grid
from modelbuild.check.verify.samples import Sample

NOT_NUMBERS = ("bytes", "object", "resource", "string", "unknown", "variant")
IMAGE_SIZE = 224
OTHER_SIZE = 16
"""For a dynamic dimension, other than the batch, that neither model fixes."""


@dataclass(frozen=True)
class Input:
    port: Port
    grid: Grid | None = None


@dataclass(frozen=True)
class Shared:
    """An input of A and B's counterpart, with their places among their models' inputs."""

    a: Input
    b: Input
    place_b: int
    inner: Grid | None = None
    """How a model quantizes this input itself, once that is known."""

    @property
    def span(self) -> tuple[float, float]:
        """The values that both models can take."""
        if grids := [grid for grid in (self.a.grid, self.b.grid) if grid]:
            return grids[0].span
        for dtype in (self.a.port.dtype, self.b.port.dtype):
            if dtype in ("uint8", "int8"):
                return np.iinfo(dtype).min, np.iinfo(dtype).max
            if np.dtype(dtype).kind in "iub":
                return 0, 1  # It may be an index into a small table.
        return self.inner.span if self.inner else (-2, 2)

    @property
    def shape(self) -> list[int]:
        """That of the model which fixes more of it."""
        shapes = [port.shape for port in (self.a.port, self.b.port) if port.shape is not None]
        if not shapes:
            raise BuildError(
                f"neither model gives the input {self.a.port.name} a shape. Give `--input` an array."
            )
        shape = max(shapes, key=lambda shape: sum(isinstance(dim, int) for dim in shape))
        size = IMAGE_SIZE if len(shape) == 4 else OTHER_SIZE
        return [dim if isinstance(dim, int) else size if axis else 1 for axis, dim in enumerate(shape)]

    def fitted(self, value: np.ndarray, to: Input) -> np.ndarray:
        """`value` as one of the two takes it."""
        value = _laid_out(value, to.port)
        if to.grid:
            value = to.grid.integers(value)
        elif value.dtype.kind == "f" and any(
            np.dtype(side.port.dtype).kind in "iub" and not side.grid for side in (self.a, self.b)
        ):
            value = np.rint(value)  # also for a side that takes floats, so that both see the same pixels
        return np.asarray(value, to.port.dtype, order="C")


def shared(ours: Sequence[Input], theirs: Sequence[Input]) -> list[Shared]:
    """Each of A's inputs with B's: the one of its name, or else the next of its size."""
    if len(ours) != len(theirs):
        a, b = (listed(str(entry.port) for entry in inputs) for inputs in (ours, theirs))
        raise BuildError(f"the same inputs cannot serve both models: A takes {a}, and B takes {b}.")
    for port in (entry.port for entry in (*ours, *theirs) if entry.port.dtype in NOT_NUMBERS):
        raise BuildError(
            f"the input {port.name} is not a tensor of numbers, so the models cannot be compared."
        )
    places: dict[int, int] = {}
    for likeness in (plain_name, _size, lambda port: None):
        for index, entry in enumerate(ours):
            for place, other in enumerate(theirs):
                if likeness(entry.port) == likeness(other.port) and place not in places.values():
                    places.setdefault(index, place)
    return [_share(entry, theirs[places[index]], places[index]) for index, entry in enumerate(ours)]


def _share(a: Input, b: Input, place_b: int) -> Shared:
    """Only a .tflite says how its input is quantized. Another file of that type gets the same integers."""
    if a.port.dtype == b.port.dtype:
        a, b = replace(a, grid=a.grid or b.grid), replace(b, grid=b.grid or a.grid)
    return Shared(a, b, place_b)


def _laid_out(value: np.ndarray, port: Port) -> np.ndarray:
    """With or without a batch, and its channels first or last."""
    batched = value[None] if port.shape is not None and value.ndim == len(port.shape) - 1 else value
    layouts = [batched]
    if batched.ndim > 2:
        layouts += [np.moveaxis(batched, 1, -1), np.moveaxis(batched, -1, 1)]
    for layout in layouts + [each[0] for each in layouts if each.shape[:1] == (1,)]:
        if Sample({port.name: layout}).fits([replace(port, dtype=layout.dtype.name)]):
            return layout
    raise BuildError(f"an input of the shape {list(value.shape)} does not fit {port}. One input serves both.")


def plain_name(port: Port) -> str:
    """Without the ":0" that TensorFlow adds."""
    return port.name.removesuffix(":0")


def _size(port: Port) -> int:
    return math.prod(dim for dim in port.shape or () if isinstance(dim, int))
