"""A blob as a graph. It records no edges, so they are found from which buffers overlap."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from modelbuild.api.description import Node, TensorInfo
from modelbuild.api.trace import CONSTANT, INPUT, Tensor, Trace
from modelbuild.targets.myriad.emulator.buffers import Buffer, Place, Region
from modelbuild.targets.myriad.emulator.call import DEFINITIONS
from modelbuild.targets.myriad.emulator.errors import Unsupported
from modelbuild.targets.myriad.emulator.machine import Emulator
from modelbuild.targets.myriad.emulator.memory import Memory
from modelbuild.targets.myriad.emulator.reader import POOL, Blob, Stage

_MOVES = {"Copy": "Identity", "Permute": "Transpose"}
"""The names by which `diff` knows that these compute nothing."""


def operator(stage: Stage) -> str:
    """The stage's type or, for the convolution engine, what it does."""
    if not stage.operations:
        return stage.type
    first = stage.operations[0]
    return "HwConv" if first.kind != POOL else "HwAvgPool" if first.is_average else "HwMaxPool"


def _name(stage: Stage, is_injected: bool) -> str:
    return f"stage{stage.index}{'.injected' if is_injected else ''}"


def _sides(stage: Stage) -> tuple[list[Buffer], list[Buffer]]:
    """What it reads, and what it writes. All the buffers of an unknown stage are listed as read."""
    if stage.operations:
        written = stage.buffers[stage.operations[0].operands[1] :][:1]
        return [buffer for buffer in stage.buffers if buffer is not next(iter(written), None)], [*written]
    outputs = DEFINITIONS[stage.type].outputs if stage.type in DEFINITIONS else slice(0)
    places = range(len(stage.buffers))
    read = [stage.buffers[at] for at in places if at not in places[outputs]]
    return [buffer for buffer in read if not buffer.is_unused], [*stage.buffers[outputs]]


def nodes(blob: Blob) -> list[Node]:
    """A node for each stage. A tensor is named for its address, and its shape is as it is stored."""
    ports = {port.buffer.region: port.name for port in (*blob.all_inputs, *blob.all_outputs)}

    def tensor(buffer: Buffer) -> TensorInfo:
        place = buffer.region.place
        name = ports.get(buffer.region, place.name.lower())
        name += f"+{buffer.offset}" if buffer.offset or buffer.region not in ports else ""
        shape = list(buffer.shape or [None] * len(buffer.order))
        return TensorInfo(name, buffer.dtype, shape, constant=place == Place.CONSTANTS)  # type: ignore[arg-type]

    def node(stage: Stage, is_injected: bool) -> Node:
        read, written = (list(map(tensor, side)) for side in _sides(stage))
        return Node(_name(stage, is_injected), operator(stage), read, written, _attributes(stage))

    return [
        node(part, part is not stage) for stage in blob.stages for part in (stage, stage.injected) if part
    ]


def _attributes(stage: Stage) -> dict[str, object]:
    if stage.operations:
        first = stage.operations[0]
        flags = {"padded": first.pad_bits is not None, "relu": bool(first.relu)}
        return {"kernel": list(first.kernel), "stride": first.stride, **flags}
    try:
        parameters = DEFINITIONS[stage.type].arguments(stage) if stage.type in DEFINITIONS else ()
    except Unsupported:
        return {}
    return {"parameters": list(parameters)} if parameters else {}


def trace(emulator: Emulator, inputs: Mapping[str, np.ndarray]) -> Trace:
    """One run in FP16, with each stage's outputs, and the tensors that stages read as joined or cut."""
    recorder = _Recorder()
    ports = {port.name: port.buffer for port in emulator.blob.all_inputs}
    for name in (name for name in inputs if name in ports):
        recorder.add(ports[name], Tensor(name, INPUT, inputs[name]))
    results = emulator.run(inputs, before=recorder.before, after=recorder.after)
    outputs = [
        Tensor(
            port.name, "Identity", results[port.name], [tensor for _, tensor in recorder.sources(port.buffer)]
        )
        for port in emulator.blob.outputs
    ]
    return Trace([*recorder.tensors, *outputs], outputs)


class _Recorder:
    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self._written: dict[Region, list[tuple[Buffer, Tensor]]] = defaultdict(list)
        self._constants: dict[Buffer, Tensor] = {}
        self._operands: list[Tensor] = []
        self._stage_name, self._index = "", -1

    def add(self, buffer: Buffer, tensor: Tensor) -> Tensor:
        self.tensors.append(tensor)
        self._written[buffer.region].append((buffer, tensor))
        return tensor

    def sources(self, buffer: Buffer) -> list[tuple[Buffer, Tensor]]:
        """The latest writes that overlap it, until they hold as many values as it does."""
        found, missing = [], math.prod(buffer.shape)
        for other, tensor in reversed(self._written[buffer.region]):
            if other.offset < _end(buffer) and buffer.offset < _end(other):
                found.append((other, tensor))
                if (missing := missing - max(tensor.data.size, 1)) <= 0:
                    break
        return found[::-1]

    def before(self, stage: Stage, memory: Memory) -> None:
        self._stage_name, self._index = _name(stage, stage.index == self._index), stage.index
        self._operands = [self._read(buffer, memory, at) for at, buffer in enumerate(_sides(stage)[0])]

    def after(self, stage: Stage, memory: Memory) -> None:
        for at, buffer in enumerate(_sides(stage)[1]):
            # Where a stage decides a size, a later one stores it.
            is_unsized = buffer.shape_at is not None and stage.type in ("NonZero", "StaticShapeNMS")
            data = np.empty(0) if is_unsized else _values(buffer, memory)
            name = self._stage_name + (f":{at}" if at else "")
            self.add(buffer, Tensor(name, _MOVES.get(stage.type, operator(stage)), data, self._operands))

    def _read(self, buffer: Buffer, memory: Memory, at: int) -> Tensor:
        if buffer.region.place == Place.CONSTANTS:
            if buffer not in self._constants:
                self._constants[buffer] = Tensor(
                    f"constants+{buffer.offset}", CONSTANT, _values(buffer, memory)
                )
                self.tensors.append(self._constants[buffer])
            return self._constants[buffer]
        found = self.sources(buffer)
        if len(found) == 1 and found[0][0] == buffer:
            return found[0][1]
        data, sources = _values(buffer, memory), [tensor for _, tensor in found]
        is_whole = len(found) == 1 and sources[0].data.size == data.size
        op = "Reshape" if is_whole else "Join" if len(found) > 1 else "View"
        self.tensors.append(Tensor(f"{self._stage_name}.input{at}", op, data, sources))
        return self.tensors[-1]


def _end(buffer: Buffer) -> float:
    return buffer.end(buffer.shape) if buffer.shape else buffer.offset + 1


def _values(buffer: Buffer, memory: Memory) -> np.ndarray:
    return memory.view(buffer).transpose(buffer.planar_axes).astype(buffer.dtype, order="C")
