"""The device's memory. Reshapes, slices and concatenations are no stages, only buffers that overlap in it.

Every address is doubled, so that each FP16 value is held as a float32. Reading and copying then convert
nothing, and it is up to the writer whether values are rounded to FP16.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from modelbuild.targets.myriad.emulator import kernels
from modelbuild.targets.myriad.emulator.buffers import Buffer, Place, Region
from modelbuild.targets.myriad.emulator.errors import Damaged
from modelbuild.targets.myriad.emulator.reader import Blob

T = TypeVar("T")
Decoded = dict[tuple[Buffer, Callable[..., Any]], Any]
"""Constants in the forms that stages compute with, which one run leaves to the next."""
_CONSTANTS = Region(Place.CONSTANTS)


class Memory:
    """It starts as NaN, so that reading what no stage has written shows in the result."""

    def __init__(self, blob: Blob, decoded: Decoded) -> None:
        self._sizes = blob.regions
        self._constants = memoryview(blob.data)[blob.constants_at :]
        self._regions = {
            region: np.full(size // 2 + 1, np.nan, np.float32)
            for region, size in blob.regions.items()
            if region != _CONSTANTS
        }
        self._views: dict[Buffer, np.ndarray] = {}
        self._decoded = decoded
        self._room = 2 * len(self._constants) - sum(_size(buffer) for buffer, _ in list(decoded))

    def shape(self, buffer: Buffer) -> tuple[int, ...]:
        if buffer.shape_at is None:
            return buffer.shape
        table = Buffer("int32", (0,), (len(buffer.order),), (4,), *buffer.shape_at)
        return tuple(self.view(table).tolist()[::-1])

    def view(self, buffer: Buffer, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """The tensor, in its stored order. `shape` is for a stage that decides a size that varies."""
        if buffer.shape_at is not None:
            return self._view(buffer, self.shape(buffer) if shape is None else shape)
        if buffer.region == _CONSTANTS:
            return self.decoded(buffer, np.asarray)
        if buffer not in self._views:
            self._views[buffer] = self._view(buffer, buffer.shape)
        return self._views[buffer]

    def decoded(self, buffer: Buffer, decode: Callable[[np.ndarray], T]) -> T:
        """`decode` of the tensor. Of a constant, it is kept for the next run."""
        if buffer.region != _CONSTANTS or buffer.shape_at is not None:
            return decode(self.view(buffer))
        if (buffer, decode) in self._decoded:
            return self._decoded[buffer, decode]
        result = decode(self._view(buffer, buffer.shape))
        # Buffers may overlap, so the file's size alone does not bound what is kept.
        self._room -= _size(buffer)
        if self._room >= 0:
            self._decoded[buffer, decode] = result
        return result

    def _view(self, buffer: Buffer, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) != len(buffer.order) or min(shape) < 0:
            raise Damaged(f"a tensor of rank {len(buffer.order)} is given the shape {list(shape)}")
        if buffer.end(shape) > self._sizes[buffer.region]:
            raise Damaged(f"a tensor of the shape {list(shape)} runs past its memory")
        is_half = buffer.dtype == "float16"
        if buffer.region == _CONSTANTS:
            values = np.ndarray(shape, buffer.dtype, self._constants, buffer.offset, buffer.strides)
            values = kernels.widened(values) if is_half else values
            values.flags.writeable = False
            return values
        strides = [2 * stride for stride in buffer.strides]
        dtype = "float32" if is_half else buffer.dtype
        return np.ndarray(shape, dtype, self._regions[buffer.region], 2 * buffer.offset, strides)


def _size(buffer: Buffer) -> int:
    return buffer.end(buffer.shape) - buffer.offset
