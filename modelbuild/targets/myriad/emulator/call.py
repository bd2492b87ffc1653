"""What a stage's function is given, and how it is registered."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from modelbuild.targets.myriad.emulator import kernels
from modelbuild.targets.myriad.emulator.buffers import Buffer
from modelbuild.targets.myriad.emulator.errors import Damaged, Unsupported
from modelbuild.targets.myriad.emulator.memory import Memory
from modelbuild.targets.myriad.emulator.reader import Cursor, Stage

MOST_ELEMENTS = 1 << 27
"""Of an array that a stage works in: 256 MiB in FP16, half of the device's memory."""
SECOND, LAST = slice(1, 2), slice(-1, None)
_LETTERS = {"float16": "h", "float32": "f", "int32": "i", "uint8": "b", "int8": "c"}

Function = TypeVar("Function", bound=Callable[..., None])
Option = TypeVar("Option")


@dataclass
class Call:
    """One run of one stage. Buffers are given by their index; what is read must not be changed."""

    stage: Stage
    memory: Memory
    rounds: bool

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.stage.buffers

    def read(self, index: int) -> np.ndarray:
        """In the stored order."""
        return self.memory.view(self.buffers[index])

    def planar(self, index: int) -> np.ndarray:
        """In the model's order, such as NCHW."""
        return self.read(index).transpose(self.buffers[index].planar_axes)

    def image(self, index: int) -> np.ndarray:
        """As NCHW, with a dimension of 1 for each that it lacks."""
        return self.planar(index).reshape(self.image_shape(index))

    def shape(self, index: int) -> tuple[int, ...]:
        """In the stored order."""
        return self.read(index).shape

    def image_shape(self, index: int) -> tuple[int, ...]:
        sizes = dict(zip(self.buffers[index].order, self.shape(index), strict=True))
        known(max(sizes) <= 4, "data of more than 4 dimensions")
        return tuple(sizes.get(label, 1) for label in (4, 3, 2, 1))

    def axis(self, index: int, from_innermost: int) -> int:
        """NumPy's number for a stored axis."""
        rank = len(self.buffers[index].order)
        known(0 <= from_innermost < rank, f"axis {from_innermost} of {rank}")
        return rank - 1 - from_innermost

    def write(self, index: int, values: np.ndarray, *, moved: bool = False) -> None:
        """Store `values`, which are in the stored order. `moved` ones are FP16 already."""
        self._store(index, self.read(index), values, moved)

    def write_planar(self, index: int, values: np.ndarray, *, moved: bool = False) -> None:
        self._store(index, self.planar(index), values, moved)

    def write_image(self, index: int, values: np.ndarray, *, moved: bool = False) -> None:
        same_shape(values.shape, self.image_shape(index))
        self.write_planar(index, values.reshape(self.planar(index).shape), moved=moved)

    def write_with_shape(self, index: int, shape_index: int, values: np.ndarray) -> None:
        """Store integers whose number this stage decides, and their shape."""
        target = self.memory.view(self.buffers[index], values.shape)
        target[tuple(map(slice, values.shape))] = values
        self.write(shape_index, np.array(values.shape))

    def _store(self, index: int, target: np.ndarray, values: np.ndarray, moved: bool) -> None:
        same_shape(values.shape, target.shape)
        if self.rounds and not moved and self.buffers[index].dtype == "float16":
            # Rounding runs through memory in order, so give it the axes as they lie there.
            axes = sorted(range(values.ndim), key=lambda axis: -abs(values.strides[axis]))
            target, values = target.transpose(axes), kernels.rounded(values.transpose(axes))
        np.copyto(target, values, casting="unsafe")


def known(condition: Any, form: str) -> None:
    """Refuse to guess what the firmware does with `form`."""
    if not condition:
        raise Unsupported(form)


def choice(options: Sequence[Option], number: int, what: str) -> Option:
    known(0 <= number < len(options), f"{what} {number}")
    return options[number]


def same_shape(computed: Sequence[int], stored: Sequence[int]) -> None:
    if tuple(computed) != tuple(stored):
        raise Damaged(f"it computes the shape {list(computed)} for a buffer of {list(stored)}")


def affordable(shape: Sequence[int]) -> None:
    """To be called before allocating an array whose size comes from a stage's parameters."""
    known(math.prod(max(size, 1) for size in shape) <= MOST_ELEMENTS, f"a working array of {list(shape)}")


@dataclass(frozen=True)
class Definition:
    function: Callable[..., None]
    buffers: str
    layouts: tuple[str, ...]
    outputs: slice

    def arguments(self, stage: Stage) -> tuple[Any, ...]:
        """The stage's parameters, once they and its buffers are seen to be of a known form."""
        letters = "".join("-" if buffer.is_unused else _LETTERS[buffer.dtype] for buffer in stage.buffers)
        types = ", ".join("none" if buffer.is_unused else buffer.dtype for buffer in stage.buffers)
        known(re.fullmatch(self.buffers, letters), f"the buffers ({types})")
        for layout in self.layouts:
            cursor = Cursor(stage.parameters)
            if 4 * len(layout) - 2 * layout.count("e") == len(stage.parameters):
                return cursor.take(layout)
        raise Unsupported(f"{len(stage.parameters)} bytes of parameters")


DEFINITIONS: dict[str, Definition] = {}


def stage(types: str, buffers: str, *layouts: str, outputs: slice = SECOND) -> Callable[[Function], Function]:
    """Register a function of a `Call` and the parameters, for the stage types that `types` lists.

    `buffers` is a regular expression, with a letter for each buffer: h FP16, f FP32, i int32, b byte,
    and - unused. A layout has `struct`'s letter for each parameter. With no layout there are none.
    `outputs` says which buffers it writes.
    """

    def register(function: Function) -> Function:
        definition = Definition(function, buffers, layouts or ("",), outputs)
        DEFINITIONS.update(dict.fromkeys(types.split(), definition))
        return function

    return register
