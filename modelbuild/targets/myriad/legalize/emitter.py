"""How a rewrite adds nodes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
import onnx_graphsurgeon as gs

from modelbuild.graph.edit import Builder

if TYPE_CHECKING:
    from modelbuild.targets.myriad.legalize.sweep import Sweep


class Emitter(Builder):
    """Adds the nodes that stand for one of the user's, under its name and with its doc_string.

    Each new node is legalised as it is added, and its outputs come back with their shapes. So a
    rewrite may emit anything, even operators that need rewriting, and shapes that change nothing.
    A Python number or a float64 array takes the type of the tensor that it is combined with.
    """

    def __init__(self, sweep: Sweep, origin: gs.Node) -> None:
        self.sweep = sweep
        self.origin = origin
        self.name = origin.name or origin.outputs[0].name
        super().__init__(sweep.editor, sweep.editor.graph, self.name, getattr(origin, "doc_string", ""))

    def multi(self, op: str, count: int, *inputs: Any, **attributes: Any) -> list[gs.Tensor]:
        types = (item.dtype for item in inputs if isinstance(item, gs.Tensor) and item.dtype != np.bool_)
        dtype = next(types, np.float32)
        typed = [np.asarray(item, dtype) if _is_untyped(item) else item for item in inputs]
        node = super().multi(op, count, *typed, **attributes)[0].inputs[0]
        self.sweep.emitted.add(id(node))
        return self.sweep.settle(node, self)

    def made(self, node: gs.Node) -> bool:
        """Whether a rewrite added the node."""
        return id(node) in self.sweep.emitted

    def is_output(self, tensor: gs.Tensor) -> bool:
        return tensor.name in self.sweep.output_names

    def is_read(self, tensor: gs.Tensor) -> bool:
        """Whether anything needs this output of one of the user's nodes."""
        return bool(tensor.name and tensor.outputs) or self.is_output(tensor)

    def like(self, node: gs.Node, *inputs: Any, **attributes: Any) -> gs.Tensor:
        """The operator of `node` on other inputs. An attribute that is given as None is dropped."""
        merged = {key: item for key, item in {**node.attrs, **attributes}.items() if item is not None}
        return self.op(node.op, *inputs, **merged)

    def reshape(self, x: gs.Tensor, shape: Sequence[int]) -> gs.Tensor:
        if isinstance(x, gs.Constant):
            return self.tensor(x.values.reshape(shape))
        return self.op("Reshape", x, np.array(shape, np.int64))

    def transpose(self, x: gs.Tensor, perm: Sequence[int]) -> gs.Tensor:
        if isinstance(x, gs.Constant):
            return self.tensor(x.values.transpose(perm))
        return self.op("Transpose", x, perm=[int(axis) for axis in perm])

    def slice(self, x: gs.Tensor, axis: int, start: int, stop: int, step: int = 1) -> gs.Tensor:
        return self.op("Slice", x, *(np.array([item], np.int64) for item in (start, stop, axis, step)))

    def gather(self, x: gs.Tensor, indices: Any, axis: int) -> gs.Tensor:
        return self.op("Gather", x, np.asarray(indices, np.int64), axis=axis)

    def concat(self, parts: Sequence[Any], axis: int) -> gs.Tensor:
        return self.op("Concat", *parts, axis=axis)

    def cast(self, x: gs.Tensor, dtype: Any) -> gs.Tensor:
        return self.op("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def expand(self, x: gs.Tensor, shape: Sequence[int]) -> gs.Tensor:
        return self.op("Expand", x, np.array(shape, np.int64))

    def pad(self, x: gs.Tensor, widths: Mapping[int, tuple[int, int]], fill: float = 0) -> gs.Tensor:
        """Add `widths[axis]` elements before and after each of those axes."""
        pads = np.array([widths.get(axis, (0, 0)) for axis in range(len(x.shape))], np.int64)
        return self.op("Pad", x, pads.T.ravel(), fill)

    def odd_polynomial(self, x: gs.Tensor, coefficients: Sequence[float]) -> gs.Tensor:
        """The sum of x, x^3, ... times `coefficients`."""
        square = self.mul(x, x)
        total: Any = coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            total = self.add(self.mul(square, total), coefficient)
        return self.mul(x, total)

    def mix(self, x: gs.Tensor, axis: int, matrix: np.ndarray) -> gs.Tensor:
        """Multiply each line of `x` along `axis` by `matrix`, whose shape is [old length, new length]."""
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        if math.prod(after) == 1:
            mixed = self.op("MatMul", self.reshape(x, [-1, len(matrix)]), matrix.astype(x.dtype))
        else:
            lines = self.reshape(x, [math.prod(before), len(matrix), -1])
            mixed = self.op("MatMul", matrix.T[None].astype(x.dtype), lines)
        return self.reshape(mixed, [*before, -1, *after])

    def add(self, x: Any, y: Any) -> gs.Tensor:
        return self.op("Add", x, y)

    def sub(self, x: Any, y: Any) -> gs.Tensor:
        return self.op("Sub", x, y)

    def mul(self, x: Any, y: Any) -> gs.Tensor:
        return self.op("Mul", x, y)

    def div(self, x: Any, y: Any) -> gs.Tensor:
        return self.op("Div", x, y)


def _is_untyped(item: Any) -> bool:
    return isinstance(item, int | float) or (isinstance(item, np.ndarray) and item.dtype == np.float64)
