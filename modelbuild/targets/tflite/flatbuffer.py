"""A .tflite file, open for edits."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from modelbuild.targets.tflite import versions

OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
DTYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
ABSENT = -1
"""Stands for an optional input that is left out."""
ALIGNMENT = 16


class Flatbuffer:
    """Edits go to the main graph, whose tensors are known by their indices. Import this where it is used."""

    def __init__(self, content: bytes) -> None:
        self.model = flatbuffer_utils.read_model_from_bytearray(content)
        self.graph = self.model.subgraphs[0]
        self.graph.operators = self.graph.operators or []
        self.tensors = self.graph.tensors

    def kind(self, operator: Any) -> str:
        """Such as CONV_2D, or the name of a custom operator."""
        code = self.model.operatorCodes[operator.opcodeIndex]
        if code.customCode:
            return code.customCode.decode(errors="replace")
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        return OPERATORS.get(number, f"operator {number}")

    def name(self, index: int) -> str:
        return (self.tensors[index].name or b"").decode(errors="replace")

    def rename(self, index: int, name: str) -> None:
        self.tensors[index].name = name.encode()

    def dtype(self, index: int) -> str:
        return DTYPES[self.tensors[index].type]

    def shape(self, index: int) -> list[int]:
        shape = self.tensors[index].shape
        return [] if shape is None else list(map(int, shape))

    def is_quantized(self, index: int) -> bool:
        parameters = self.tensors[index].quantization
        return parameters is not None and parameters.scale is not None and len(parameters.scale) > 0

    def steps(self, index: int) -> tuple[float, int]:
        """The scale and the zero point of a tensor that has one of each."""
        parameters = self.tensors[index].quantization
        return float(parameters.scale[0]), int(parameters.zeroPoint[0])

    def set_steps(self, index: int, steps: tuple[float, int], dtype: str = "int8") -> None:
        tensor = self.tensors[index]
        tensor.type = getattr(schema.TensorType, dtype.upper())
        tensor.quantization = schema.QuantizationParametersT(scale=[steps[0]], zeroPoint=[steps[1]])

    def is_constant(self, index: int) -> bool:
        data = self.model.buffers[self.tensors[index].buffer].data
        return data is not None and len(data) > 0

    def values(self, index: int) -> np.ndarray:
        """What a constant holds, flat."""
        return np.frombuffer(self.model.buffers[self.tensors[index].buffer].data, self.dtype(index))

    def assign(self, index: int, value: np.ndarray) -> None:
        """Make the tensor a dense constant, with a buffer of its own."""
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(value.tobytes(), np.uint8)))
        tensor = self.tensors[index]
        tensor.buffer, tensor.sparsity = len(self.model.buffers) - 1, None
        tensor.type, tensor.shape = getattr(schema.TensorType, value.dtype.name.upper()), list(value.shape)

    def add_constant(self, name: str, value: np.ndarray) -> int:
        self.tensors.append(schema.TensorT(name=name.encode()))
        self.assign(len(self.tensors) - 1, value)
        return len(self.tensors) - 1

    def add_like(self, index: int, name: str, dtype: str | None = None) -> int:
        """Add a computed tensor with the shape of another and, by default, its type."""
        like = self.tensors[index]
        code = getattr(schema.TensorType, (dtype or self.dtype(index)).upper())
        self.tensors.append(
            schema.TensorT(like.shape, code, name=name.encode(), shapeSignature=like.shapeSignature)
        )
        return len(self.tensors) - 1

    def operator(self, kind: str, inputs: Iterable[int], outputs: Iterable[int], options: Any = None) -> Any:
        """A builtin operator, for the caller to place in `graph.operators`."""
        number = getattr(schema.BuiltinOperator, kind)
        codes = self.model.operatorCodes
        known = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in codes]
        if number not in known:
            known.append(number)
            codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=min(number, 127), builtinCode=number))
        operator = schema.OperatorT(known.index(number), list(inputs), list(outputs))
        if options is not None:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        return operator

    def drop_unread_operators(self) -> None:
        read, kept = set(self.graph.outputs), []
        for operator in reversed(self.graph.operators):
            if not read.isdisjoint(operator.outputs):
                kept.append(operator)
                read.update(operator.inputs)
        self.graph.operators = kept[::-1]

    def make_names_unique(self) -> None:
        """Converters know tensors by name. Inputs and outputs have first claim to theirs."""
        ports = [self.tensors[index] for index in (*self.graph.inputs, *self.graph.outputs)]
        rest = [tensor for graph in self.model.subgraphs for tensor in graph.tensors]
        taken = {b""}
        for number, tensor in enumerate(dict.fromkeys(ports + rest)):
            while (tensor.name or b"") in taken:
                tensor.name = b"%s_%d" % (tensor.name or b"tensor", number)
            taken.add(tensor.name)

    def content(self) -> bytes:
        """The file, without what is no longer used, and with its weights inside the flatbuffer.

        The quantizer puts weights behind it, where older runtimes do not look.
        """
        self._drop_unused_tensors()
        self._stamp_versions()
        model = self.model
        operators = [operator for graph in model.subgraphs for operator in graph.operators or []]
        model.operatorCodes = _compact(model.operatorCodes, operators, "opcodeIndex")
        holders = [tensor for graph in model.subgraphs for tensor in graph.tensors] + (model.metadata or [])
        # By convention the first buffer is empty.
        model.buffers = _compact(model.buffers, [schema.TensorT(), *holders], "buffer")
        for buffer in model.buffers:
            if buffer.data is not None:
                buffer.data = np.frombuffer(buffer.data, np.uint8)
        builder = _AlignedBuilder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _stamp_versions(self) -> None:
        for graph in self.model.subgraphs:
            for operator in graph.operators or []:
                inputs, outputs = (
                    [graph.tensors[index] for index in indices if index != ABSENT]
                    for indices in (operator.inputs or [], operator.outputs)
                )
                needed = versions.version(
                    self.kind(operator), operator.builtinOptions, inputs, outputs, DTYPES
                )
                code = self.model.operatorCodes[operator.opcodeIndex]
                code.version = max(code.version, needed)

    def _drop_unused_tensors(self) -> None:
        graph = self.graph
        lists = [graph.inputs, graph.outputs]
        for operator in graph.operators:
            lists += [operator.inputs or [], operator.outputs, operator.intermediates or []]
        used = sorted({index for indices in lists for index in indices} - {ABSENT})
        moved = {ABSENT: ABSENT} | {old: new for new, old in enumerate(used)}
        self.tensors[:] = [self.tensors[index] for index in used]
        for indices in lists:
            indices[:] = [moved[index] for index in indices]
        for signature in self.model.signatureDefs or []:
            for entry in [] if signature.subgraphIndex else (*signature.inputs, *signature.outputs):
                entry.tensorIndex = moved[entry.tensorIndex]


def _compact(items: list[Any], holders: list[Any], field: str) -> list[Any]:
    """The items that `holders` point at through `field`, which is renumbered."""
    used = sorted({getattr(holder, field) for holder in holders})
    moved = {old: new for new, old in enumerate(used)}
    for holder in holders:
        setattr(holder, field, moved[getattr(holder, field)])
    return [items[index] for index in used]


class _AlignedBuilder(flatbuffers.Builder):
    """Aligns weights as the schema asks, which the generated Python does not."""

    def CreateNumpyVector(self, x: np.ndarray) -> int:
        self.Prep(ALIGNMENT, x.nbytes)
        return super().CreateNumpyVector(x)
