"""Appending operators to a .tflite file. LiteRT works out their shapes at each run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from modelbuild.graph.nodes import Tensor
from modelbuild.targets.tflite.flatbuffer import Flatbuffer

END = 2**31 - 1
NARROWED = {"int64": "int32", "float64": "float32"}
"""Few of LiteRT's kernels take the wide types."""


class Value(int):
    """The index of a tensor in the file."""


class Writer:
    """An operand is a Value, a tensor of the ONNX graph, or a constant."""

    def __init__(self, file: Flatbuffer) -> None:
        self.file = file
        self.values: dict[str, Value] = {}
        """What stands for each tensor of the ONNX graph."""
        self.prefix = ""
        """Begins the names of new tensors."""

    def op(self, kind: str, *operands: Any, dtype: Any = None, rank: int | None = None, **more: Any) -> Value:
        """By default, the result has the type and the rank of the first operand."""
        inputs = list(map(self.value, operands))
        result = self.variable(dtype or self.dtype(inputs[0]), self.rank(inputs[0]) if rank is None else rank)
        self.add(kind, inputs, [result], **more)
        return result

    def add(self, kind: str, operands: Sequence[Any], results: Sequence[Value], **options: Any) -> None:
        """`options` is empty, or one table of the schema with its fields: `Gather={"axis": 1}`."""
        tables = [getattr(schema, f"{name}OptionsT")(**fields) for name, fields in options.items()]
        self.file.graph.operators.append(
            self.file.operator(kind, map(self.value, operands), results, *tables)
        )

    def variable(self, dtype: Any, rank: int) -> Value:
        name = np.dtype(dtype).name
        code = getattr(schema.TensorType, name.upper())
        self.file.tensors.append(schema.TensorT(type=code, name=self.prefix.encode()))
        self.declare(result := Value(len(self.file.tensors) - 1), [None] * rank)
        return result

    def declare(self, value: Value, shape: Sequence[Any]) -> None:
        tensor = self.file.tensors[value]
        tensor.shapeSignature = [size if isinstance(size, int) else -1 for size in shape]
        tensor.shape, tensor.hasRank = list(map(abs, tensor.shapeSignature)), True

    def value(self, operand: Any) -> Value:
        if isinstance(operand, Value):
            return operand
        if isinstance(operand, Tensor):
            if operand.name not in self.values:
                self.values[operand.name] = self.value(operand.required(operand.name))
            return self.values[operand.name]
        array = np.asarray(operand)
        array = np.clip(array, -END, END) if array.dtype == np.int64 else array
        return Value(self.file.add_constant(self.prefix, np.asarray(array, narrowed(array.dtype))))

    def dtype(self, x: Any) -> str:
        return self.file.dtype(self.value(x))

    def rank(self, x: Any) -> int:
        shape = self.file.tensors[self.value(x)].shape
        return 0 if shape is None else len(shape)

    def cast(self, x: Any, dtype: Any) -> Value:
        return self.value(x) if self.dtype(x) == np.dtype(dtype).name else self.op("CAST", x, dtype=dtype)

    def each(self, kind: str, *operands: Any, dtype: Any = None) -> Value:
        """An operator that broadcasts."""
        inputs = list(map(self.value, operands))
        return self.op(kind, *inputs, dtype=dtype, rank=max(map(self.rank, inputs)))

    def shape(self, x: Any) -> Value:
        return self.op("SHAPE", x, dtype="int32", rank=1, Shape={"outType": schema.TensorType.INT32})

    def size(self, x: Any, axis: int) -> Value:
        return self.gather(self.shape(x), axis % self.rank(x))

    def reshape(self, x: Any, shape: Any, rank: int) -> Value:
        return self.op("RESHAPE", x, shape, rank=rank)

    def scalar(self, x: Any) -> Value:
        return self.gather(self.reshape(x, [1], 1), 0) if self.rank(x) else self.value(x)

    def gather(self, x: Any, indices: Any, axis: int = 0) -> Value:
        x, indices = self.value(x), self.value(indices)
        return self.op(
            "GATHER", x, indices, rank=self.rank(x) + self.rank(indices) - 1, Gather={"axis": axis}
        )

    def concat(self, parts: Sequence[Any], axis: int = 0) -> Value:
        return self.op("CONCATENATION", *parts, Concatenation={"axis": axis})

    def slice(self, x: Any, axes: Sequence[int], starts: Any, ends: Any, steps: Any = None) -> Value:
        rank = self.rank(x)
        axes = [axis % rank for axis in axes]
        places = [axes.index(axis) if axis in axes else len(axes) for axis in range(rank)]
        bounds = ((starts, 0), (ends, END), (steps or [1] * len(axes), 1))
        spread = [self.gather(self.concat([given, [rest]]), places) for given, rest in bounds]
        return self.op("STRIDED_SLICE", x, *spread, StridedSlice={})

    def where(self, condition: Any) -> Value:
        """A row for each element that is true."""
        return self.cast(self.op("WHERE", condition, dtype="int64", rank=2), "int32")

    def top(self, x: Any, count: Any) -> tuple[Value, Value]:
        """The largest along the last axis, and their indices. Of equal ones, the first comes first."""
        results = self.variable(self.dtype(x), self.rank(x)), self.variable("int32", self.rank(x))
        self.add("TOPK_V2", [x, self.scalar(count)], results)
        return results


def narrowed(dtype: Any) -> str:
    name = np.dtype(dtype).name
    return NARROWED.get(name, name)
