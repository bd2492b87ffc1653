"""Parses a blob. Numbers are little-endian words of 32 bits, and nothing is trusted before it is checked.

After 52 bytes that resemble an ELF header come 20 words (`read`), then four sections: the inputs, the
outputs, the stages and the constants. Shapes and strides are tables among the constants, innermost first.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from modelbuild.api.port import Port
from modelbuild.targets.myriad.emulator import stage_types
from modelbuild.targets.myriad.emulator.buffers import ITEM_BYTES, NHWC, Buffer, Place, Region
from modelbuild.targets.myriad.emulator.errors import Damaged, Unsupported

MAGIC = 9709
STAGE_END = 0x7F83FF19
DEVICE_MEMORY = 512 << 20
"""The DRAM of a Myriad X, in an OAK or an NCS2."""
SLICE_BYTES = 128 << 10
SHAPE_SUFFIX = "@shape"
"""An output of varying size has a companion with this ending, which DepthAI hides too."""
_HEADER = struct.Struct("<52x20I")
_DTYPES = tuple(ITEM_BYTES)
_MOST_DIMENSIONS = 8
_MOST_SLICES = 20


class Cursor:
    """Reads values one after another from `data[at:end]`."""

    def __init__(self, data: bytes, at: int = 0, end: int | None = None) -> None:
        self.data, self.at = data, at
        self.end = len(data) if end is None else min(end, len(data))

    def take(self, layout: str) -> tuple[Any, ...]:
        start = self.skip(struct.calcsize("<" + layout))
        return struct.unpack_from("<" + layout, self.data, start)

    def word(self) -> int:
        return self.take("I")[0]

    def skip(self, count: int) -> int:
        """Return the position before."""
        if not 0 <= count <= self.end - self.at:
            raise Damaged(f"the blob is damaged: the record at byte {self.at:,} runs past its end.")
        self.at += count
        return self.at - count


@dataclass(frozen=True)
class BlobPort:
    """An input or output. Its shape is in the order of the bytes, and is the largest if it varies."""

    name: str
    buffer: Buffer

    @property
    def port(self) -> Port:
        return Port(self.name, self.buffer.dtype, list(self.buffer.shape))

    @property
    def is_interleaved(self) -> bool:
        return self.buffer.order == NHWC


@dataclass(frozen=True)
class HardwareOperation:
    """What the convolution engine does for a range of channels."""

    kind: int
    is_average: bool
    pad_bits: int | None
    """None if nothing is padded."""
    operands: tuple[int, ...]
    """Among the stage's buffers: the input, output, weights, biases and scales, or -1."""
    kernel: tuple[int, int]
    stride: int
    pool: tuple[int, int]
    relu: tuple[int, ...]
    """A threshold, and the factors below and above it."""
    ceiling: float | None
    channels: range = field(compare=False)


CONVOLUTION, CONVOLUTION_AND_POOL, POOL = 0, 1, 4


@dataclass(frozen=True, eq=False)
class Stage:
    index: int
    type: str
    parameters: bytes
    buffers: tuple[Buffer, ...]
    operations: tuple[HardwareOperation, ...] = ()
    injected: Stage | None = None
    """What the shaves do while the hardware works."""

    def __str__(self) -> str:
        return f"stage {self.index} ({self.type})"


@dataclass(frozen=True, eq=False)
class Blob:
    data: bytes = field(repr=False)
    version: str
    stage_count: int
    shaves: int
    cmx_slices: int
    batch: int
    scratch_bytes: int
    port_bytes: int
    all_inputs: list[BlobPort]
    all_outputs: list[BlobPort]
    stages_at: int
    constants_at: int

    @property
    def inputs(self) -> list[BlobPort]:
        return [port for port in self.all_inputs if SHAPE_SUFFIX not in port.name]

    @property
    def outputs(self) -> list[BlobPort]:
        return [port for port in self.all_outputs if SHAPE_SUFFIX not in port.name]

    @property
    def facts(self) -> dict[str, Any]:
        """The header, but for the ports."""
        return {
            "version": self.version,
            "stages": self.stage_count,
            "shaves": self.shaves,
            "cmx_slices": self.cmx_slices,
            "interleaved": [port.name for port in self.inputs if port.is_interleaved],
            "device_memory": self.device_memory,
        }

    @property
    def device_memory(self) -> int:
        """The least DRAM that it takes: the file, its scratch memory, and one set of inputs and outputs."""
        return len(self.data) + self.scratch_bytes + self.port_bytes

    @cached_property
    def regions(self) -> dict[Region, int]:
        """The bytes in each."""
        ports = (port.buffer for port in (*self.all_inputs, *self.all_outputs))
        return {
            Region(Place.CONSTANTS): len(self.data) - self.constants_at,
            Region(Place.BSS): self.scratch_bytes,
            Region(Place.CMX): self.cmx_slices * SLICE_BYTES,
            **{buffer.region: buffer.end(buffer.shape) for buffer in ports},
        }

    @cached_property
    def stages(self) -> list[Stage]:
        """Read on demand: the header of any version can be read, but only these versions' stages."""
        if self.version != "6.0" and self.version not in ("2021.4", "2022.1"):
            raise Unsupported(f"the blob's format is {self.version}, and the emulator reads that of 2021.4.")
        cursor = Cursor(self.data, self.stages_at, self.constants_at)
        stages = [_stage(self, cursor, index) for index in range(self.stage_count)]
        if any(self.data[cursor.at : cursor.end]):
            raise Damaged(f"the blob is damaged: it has more than the {len(stages)} stages that it counts.")
        return stages


def read(data: bytes) -> Blob:
    """Parse the header and the ports, or say why `data` is not a whole blob."""
    if len(data) < _HEADER.size:
        raise Damaged("this is not a Myriad blob, or it is damaged: its header cannot be read.")
    words = _HEADER.unpack_from(data)
    magic, size, major, minor, input_count, output_count, stages = words[:7]
    input_bytes, output_bytes, batch, scratch_bytes, slices, shaves = words[7:13]
    inputs_at, outputs_at, stages_at, constants_at = words[16:]
    if magic != MAGIC:
        raise Damaged("this is not a Myriad blob: its header has another magic number.")
    if len(data) < size:
        raise Damaged(f"the blob is cut short: it has {len(data):,} of its {size:,} bytes.")
    if not _HEADER.size <= inputs_at <= outputs_at <= stages_at <= constants_at <= size:
        raise Damaged("the blob is damaged: its sections are out of order.")
    if slices > _MOST_SLICES or not batch:
        raise Damaged(f"the blob is damaged: it asks for {slices} CMX slices and a batch of {batch}.")
    data = data[:size]
    inputs = _ports(Cursor(data, inputs_at, outputs_at), input_count, Place.INPUT, input_bytes, constants_at)
    outputs = _ports(
        Cursor(data, outputs_at, stages_at), output_count, Place.OUTPUT, output_bytes, constants_at
    )
    return Blob(
        data,
        f"{major}.{minor}",
        stages,
        shaves,
        slices,
        batch,
        scratch_bytes,
        input_bytes + output_bytes,
        inputs,
        outputs,
        stages_at,
        constants_at,
    )


def _ports(cursor: Cursor, count: int, place: Place, room: int, constants_at: int) -> list[BlobPort]:
    ports = []
    for position in range(count):
        index, _, length = cursor.take("3I")
        name = cursor.take(f"{length}s")[0].rstrip(b"\0").decode(errors="replace")
        dtype, order, (_, shape_at), (_, strides_at) = _descriptor(cursor)
        shape, strides = (_table(cursor.data, constants_at + at, len(order)) for at in (shape_at, strides_at))
        buffer = Buffer(dtype, order, shape, strides, Region(place, index), 0)
        room -= buffer.end(shape)
        if index != position or room < 0:
            raise Damaged(f"the blob is damaged: the port {name!r} lies outside the memory for ports.")
        ports.append(BlobPort(name, buffer))
    return ports


def _descriptor(cursor: Cursor) -> tuple[str, tuple[int, ...], tuple[int, int], tuple[int, int]]:
    """A type, a storage order, and the place and offset of the shape and of the strides."""
    dtype, code, rank, shape_place, shape_at, strides_place, strides_at = cursor.take("7I")
    order = tuple(int(digit, 16) for digit in f"{code:x}")
    if dtype >= len(_DTYPES) or 0 in order or not rank == len(order) == len(set(order)) <= _MOST_DIMENSIONS:
        raise Damaged(f"the blob is damaged: the tensor before byte {cursor.at:,} has no valid layout.")
    return _DTYPES[dtype], order, (shape_place, shape_at), (strides_place, strides_at)


def _table(data: bytes, at: int, rank: int) -> tuple[int, ...]:
    return Cursor(data, at).take(f"{rank}I")[::-1]


def _region(blob: Blob, cursor: Cursor, place: int, names_port: bool) -> Region:
    port = cursor.take("2I")[0] if names_port else 0
    if place and (place, port) not in blob.regions:
        raise Damaged(f"the blob is damaged: the tensor before byte {cursor.at:,} lies in no known memory.")
    return Region(Place(place), port)


def _buffer(blob: Blob, cursor: Cursor) -> Buffer:
    dtype, order, (shape_place, shape_at), (strides_place, strides_at) = _descriptor(cursor)
    place = cursor.word()
    region = _region(blob, cursor, place, place in (Place.INPUT, Place.OUTPUT))
    shape_region = _region(blob, cursor, shape_place, shape_place == Place.OUTPUT)
    offset = cursor.word()
    if region.place == Place.NONE:
        return Buffer(dtype, order, (), (), region, 0)
    if shape_place == Place.INPUT:
        raise Unsupported("the blob has an input whose size varies, which the emulator cannot run.")
    if strides_place != Place.CONSTANTS or not shape_place:
        raise Damaged(f"the blob is damaged: the tensor before byte {cursor.at:,} has no shape or strides.")
    strides = _table(blob.data, blob.constants_at + strides_at, len(order))
    if shape_place != Place.CONSTANTS:
        return Buffer(dtype, order, (), strides, region, offset, (shape_region, shape_at))
    shape = _table(blob.data, blob.constants_at + shape_at, len(order))
    buffer = Buffer(dtype, order, shape, strides, region, offset)
    if buffer.end(shape) > blob.regions[region]:
        raise Damaged(f"the blob is damaged: the tensor before byte {cursor.at:,} runs past its memory.")
    return buffer


def _stage(blob: Blob, outer: Cursor, index: int, may_be_hardware: bool = True) -> Stage:
    """Its length, type, shaves, length of parameters; the parameters; buffers; its type; a marker."""
    start = outer.at
    length, number, _, parameter_bytes = outer.take("4I")
    outer.skip(length - 24)
    name = stage_types.name(number)
    if outer.take("2I") != (number, STAGE_END) or (name == stage_types.HARDWARE and not may_be_hardware):
        raise Damaged(f"the blob is damaged: stage {index} does not end as it began.")
    cursor = Cursor(blob.data, start + 16, outer.at - 8)
    parameters = Cursor(blob.data, cursor.skip(parameter_bytes - 4), cursor.at)
    operations: tuple[HardwareOperation, ...] = ()
    injected = count = None
    if name == stage_types.HARDWARE:
        operations = tuple(_operation(parameters, index) for _ in range(parameters.word()))
        injected = _stage(blob, parameters, index, may_be_hardware=False) if parameters.word() else None
        count = cursor.word()
    buffers = []
    while cursor.at < cursor.end:
        buffers.append(_buffer(blob, cursor))
    if count not in (None, len(buffers)):
        raise Damaged(f"the blob is damaged: stage {index} has {len(buffers)} of its {count} buffers.")
    return Stage(index, name, blob.data[parameters.at : parameters.end], tuple(buffers), operations, injected)


def _operation(cursor: Cursor, index: int) -> HardwareOperation:
    kind = cursor.word()
    if kind not in (CONVOLUTION, CONVOLUTION_AND_POOL, POOL):
        raise Unsupported(f"stage {index} is a hardware operation of kind {kind}, unknown to the emulator.")
    pool_kind = cursor.word() if kind == POOL else 0
    _, is_padded = cursor.take("2I")  # The first says how the engine divides its memory.
    pad_bits = cursor.word() if is_padded else None
    operands = cursor.take("5i")
    first, count, width, height, stride = cursor.take("5I")
    pool = cursor.take("2I")[::-1] if kind == CONVOLUTION_AND_POOL else (1, 1)
    relu = cursor.take("3i") if cursor.word() else ()
    ceiling = cursor.take("f")[0] if cursor.word() else None
    if any(cursor.take("2I")) or pool_kind > 1:
        raise Unsupported(f"stage {index} has hardware settings that the emulator does not know.")
    channels = range(first, first + count)
    return HardwareOperation(
        kind, pool_kind == 1, pad_bits, operands, (height, width), stride, pool, relu, ceiling, channels
    )
