"""Adding nodes to a graph."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from modelbuild.api.lazy import gs, np, onnx
from modelbuild.graph.names import Unique
from modelbuild.graph.nodes import Node, Tensor, extended


class Builder:
    """Adds nodes named `PREFIX/Op`, so that each can be traced to the node that it stands for.

    Among inputs, None is an absent one, an array a constant, and a list an int64 constant. A Python number
    or a float64 array takes the type of the first tensor beside it. An attribute that is None is left out.
    """

    def __init__(self, unique: Unique, graph: gs.Graph, prefix: str, module: str = "") -> None:
        self.unique = unique
        self.graph = graph
        self.prefix = prefix
        self.module = module

    def op(self, op: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node with one output."""
        return self.multi(op, 1, *inputs, **attributes)[0]

    def multi(self, op: str, count: int, *inputs: Any, **attributes: Any) -> list[Tensor]:
        """Add a node with `count` outputs."""
        return list(self.node(op, inputs, attributes, count).outputs)

    def node(self, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any], count: int) -> Node:
        name = self.unique(f"{self.prefix}/{op}")
        outputs = [self.variable(self.unique(f"{name}_output_{index}")) for index in range(count)]
        given = {key: value for key, value in attributes.items() if value is not None}
        node = gs.Node(op, name, given, self._operands(inputs), outputs)
        self.graph.nodes.append(node)
        return extended(node, doc_string=self.module, is_new=True)

    def variable(self, name: str) -> Tensor:
        return extended(gs.Variable(name), builder=self)

    def tensor(self, value: Any, dtype: Any = None) -> Tensor:
        """A constant, unless `value` is a tensor already or None."""
        if value is None or isinstance(value, gs.Tensor):
            return self.variable("") if value is None else value
        values = np.asarray(value, dtype, order="C")
        if values.dtype.char not in "?bBhHiIlLqQefd":
            values = gs.ir.tensor.LazyValues(onnx.numpy_helper.from_array(values))
        return extended(gs.Constant(self.unique(f"{self.prefix}/constant"), values), builder=self)

    def _operands(self, inputs: Sequence[Any]) -> list[Tensor]:
        tensors = (each for each in inputs if isinstance(each, gs.Tensor) and each.name)
        beside = next((each for each in tensors if each.dtype != np.bool_), None)

        def dtype(value: Any) -> Any:
            if isinstance(value, int | float):
                return np.float32 if beside is None else extended(beside).elem_type
            if isinstance(value, np.ndarray) and value.dtype == np.float64:
                return np.float32 if beside is None else beside.dtype
            return np.int64 if isinstance(value, list | range) else None

        operands = [self.tensor(each, dtype(each)) for each in inputs]
        while operands and not operands[-1].name:
            operands.pop()
        return operands

    def replace(self, node: gs.Node, *results: Any) -> None:
        """Let `results` stand for the outputs of `node`, whose names, types and readers are kept."""
        outputs = list(node.outputs)
        node.outputs.clear()
        for output, result in zip(outputs, results, strict=False):
            if not output.name:
                continue
            is_new = isinstance(result, gs.Variable) and result.inputs and result.dtype is None
            if not (is_new and not result.outputs and result.name.startswith(f"{self.prefix}/")):
                result = self.op("Identity", result)
            producer = result.inputs[0]
            producer.outputs[[tensor.name for tensor in producer.outputs].index(result.name)] = output
        node.inputs.clear()

    def cast(self, x: Tensor, dtype: Any) -> Tensor:
        to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return x if x.dtype_code == to else self.op("Cast", x, to=to)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return self.tensor(x.value.reshape(shape)) if x.is_constant else self.op("Reshape", x, [*shape])

    def transpose(self, x: Tensor, perm: Iterable[int]) -> Tensor:
        perm = [int(axis) for axis in perm]
        return self.tensor(x.value.transpose(perm)) if x.is_constant else self.op("Transpose", x, perm=perm)

    def slice(self, x: Tensor, axis: int, start: int, stop: int, step: int = 1) -> Tensor:
        return self.op("Slice", x, [start], [stop], [axis], [step])

    def gather(self, x: Tensor, indices: Any, axis: int) -> Tensor:
        return self.op("Gather", x, np.asarray(indices, np.int64), axis=axis)

    def concat(self, parts: Sequence[Any], axis: int) -> Tensor:
        return self.op("Concat", *parts, axis=axis)

    def expand(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return self.op("Expand", x, [*shape])

    def pad(self, x: Tensor, widths: Mapping[int, tuple[int, int]], fill: float = 0) -> Tensor:
        """Add `widths[axis]` elements before and after each of those axes."""
        pads = np.array([widths.get(axis, (0, 0)) for axis in range(x.rank)], np.int64)
        return self.op("Pad", x, pads.T.ravel(), fill)

    def mix(self, x: Tensor, axis: int, matrix: np.ndarray) -> Tensor:
        """Multiply each line of `x` along `axis` by `matrix`, whose shape is [old length, new length]."""
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        if math.prod(after) == 1:
            mixed = self.op("MatMul", self.reshape(x, [-1, len(matrix)]), matrix.astype(x.dtype))
        else:
            lines = self.reshape(x, [math.prod(before), len(matrix), -1])
            mixed = self.op("MatMul", matrix.T[None].astype(x.dtype), lines)
        return self.reshape(mixed, [*before, -1, *after])

    def dims(self, x: Tensor, *axes: int) -> Tensor:
        """The sizes along `axes`, as a vector. They may be dynamic."""
        sizes = [x.fixed(axis) for axis in axes]
        return (
            self.op("Gather", self.op("Shape", x), [*axes]) if None in sizes else self.tensor(sizes, np.int64)
        )

    def dim(self, x: Tensor, axis: int) -> Tensor:
        """The size along `axis`, as a scalar."""
        return self.op("Squeeze", self.dims(x, axis), axes=[0])
