"""A buffer: where a tensor lies, and how it is laid out. Every tuple has the outermost dimension first."""

import functools
import math
from enum import IntEnum
from typing import NamedTuple

ITEM_BYTES = {"float16": 2, "uint8": 1, "int32": 4, "float32": 4, "int8": 1}
"""In the order of the numbers that a blob has for them."""
W, H, C, N, D = 1, 2, 3, 4, 5
"""The labels that a storage order gives to dimensions."""
NHWC = (N, H, W, C)


class Place(IntEnum):
    NONE = 0
    INPUT = 1
    OUTPUT = 2
    CONSTANTS = 3
    BSS = 4
    """Scratch memory in the DRAM."""
    CMX = 5
    """Scratch memory on the chip."""


class Region(NamedTuple):
    """What an offset counts from. Each input and each output is a region of its own."""

    place: Place
    port: int = 0


class Buffer(NamedTuple):
    dtype: str
    order: tuple[int, ...]
    shape: tuple[int, ...]
    """Empty if it varies."""
    strides: tuple[int, ...]
    """In bytes. Where the shape varies, they are those of the largest."""
    region: Region
    offset: int
    shape_at: tuple[Region, int] | None = None
    """Where an earlier stage writes a shape that varies."""

    @property
    def is_unused(self) -> bool:
        return self.region.place == Place.NONE

    @property
    def planar_axes(self) -> tuple[int, ...]:
        """The transposition from the stored order to the model's own, such as NHWC to NCHW."""
        return _planar_axes(self.order)

    def end(self, shape: tuple[int, ...]) -> int:
        """The offset of the first byte after a tensor of this shape."""
        if 0 in shape:
            return self.offset
        last = sum((size - 1) * stride for size, stride in zip(shape, self.strides, strict=True))
        # The second term bounds what a tensor whose elements overlap would cost to copy.
        return self.offset + max(last + ITEM_BYTES[self.dtype], math.prod(shape) * ITEM_BYTES[self.dtype])


@functools.lru_cache
def _planar_axes(order: tuple[int, ...]) -> tuple[int, ...]:
    labels = [N, C, D, H, W] if sorted(order) == [W, H, C, N, D] else sorted(order)[::-1]
    return tuple(map(order.index, labels))
