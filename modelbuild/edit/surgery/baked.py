"""Mending the Reshape and Resize nodes that have an old size baked in.

The model is run node by node at the old size, at the new one, and once more for each dynamic dimension.
A node that does not follow its input is corrected on the way, and is then rewritten to do so by itself.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import gs, np, onnx
from modelbuild.check.verify.samples import Tensors
from modelbuild.edit.surgery.editor import InPlaceEditor, rewire
from modelbuild.edit.surgery.interpreter import Interpreter
from modelbuild.edit.surgery.regroup import Regrouper, Shape
from modelbuild.edit.surgery.selection import label
from modelbuild.graph import names
from modelbuild.graph.edit import Builder
from modelbuild.graph.run import RunError

TARGET = {"Reshape": 1, "Resize": 3}
"""Which input holds the size."""

Sizes = tuple[int, ...]
"""The sizes of one dimension in all runs."""


def mend(
    model: onnx.ModelProto, old: Tensors, new: Tensors, probes: Sequence[Tensors], optional: Sequence[Tensors]
) -> list[str]:
    """Make the model, which runs on `old`, run on `new` and on the `probes`; return the mended nodes.

    Each probe differs from `new` in one dynamic dimension. The `optional` ones are allowed to fail.
    """
    try:
        base = _Trace(model, new, _Trace(model, old, None))
        traces = [base, *(_Trace(model, inputs, base) for inputs in probes)]
    except RunError as error:
        raise BuildError(
            f"the model does not run at the new size: {error}\n"
            "Only Reshape and Resize are mended. Export the model at that size, or edit that node first."
        ) from None
    for inputs in optional:
        with contextlib.suppress(RunError):
            traces.append(_Trace(model, inputs, base))
    corrected = {name for trace in traces for name in trace.corrected}
    if not corrected:
        return []
    in_main_graph = names.defined(model.graph)
    editor = InPlaceEditor(model)
    writer = _Writer(traces, editor.tensors(), in_main_graph)
    mended = []
    for node, builder in editor.nodes():
        if node.outputs[0].name in corrected:
            operands = list(node.inputs)
            operands[TARGET[node.op]] = writer.target(node, builder)
            rewire(node, operands)
            node.attrs.pop("allowzero", None)
            mended.append(label(node))
    editor.model()
    return mended


class _Trace(Interpreter):
    """One run, which keeps each tensor's shape. With a `base` to go by, it corrects baked sizes."""

    tries_both_branches = True

    def __init__(self, model: onnx.ModelProto, inputs: Tensors, base: _Trace | None) -> None:
        super().__init__(model)
        self._base = base
        self._regrouper = Regrouper()
        self.shapes: dict[str, Shape] = {}
        self.targets: dict[str, list[int]] = {}
        self.corrected: set[str] = set()
        self(inputs)

    def observe(self, name: str, value: np.ndarray) -> None:
        if name not in self.shapes:
            self.shapes[name] = value.shape
            if self._base and name in self._base.shapes:
                self._regrouper.learn(self._base.shapes[name], value.shape)

    def evaluate(self, node: onnx.NodeProto, inputs: list[Any], captured: dict[str, Any]) -> list[Any]:
        index = TARGET.get(node.op_type, len(inputs))
        if index < len(inputs) and inputs[index] is not None and inputs[index].size:
            target = inputs[index].tolist()
            self.targets.setdefault(node.output[0], target)
            if shape := self._correction(node, inputs[0].shape, target):
                self.corrected.add(node.output[0])
                inputs = [*inputs[:index], np.array(shape, np.int64), *inputs[index + 1 :]]
        return super().evaluate(node, inputs, captured)

    def _correction(self, node: onnx.NodeProto, new: Shape, target: list[int]) -> Shape | None:
        base, output = self._base, node.output[0]
        if not base or output not in base.shapes or new != self.shapes.get(node.input[0]):
            return None  # not reached before, a constant, or a later turn of a Loop whose tensors grow
        old, out = base.shapes[node.input[0]], base.shapes[output]
        # A target that has moved with the input is computed from it, and is believed if it can be.
        has_moved = target != base.targets.get(output)
        if node.op_type == "Resize":
            shape = None if has_moved or len(target) != len(new) else _resized(old, new, out)
            return None if shape == tuple(target) else shape
        written = _reshaped(new, target)
        if has_moved and written:
            return None
        shape = self._regrouper.follow(old, new, out, target.index(-1) if -1 in target else None)
        return None if shape == written else shape


def _reshaped(shape: Shape, target: list[int]) -> Shape | None:
    """What Reshape makes of `shape`, if it can."""
    dims = [shape[axis] if size == 0 and axis < len(shape) else size for axis, size in enumerate(target)]
    if -1 in dims and 0 not in dims:
        dims[dims.index(-1)] = math.prod(shape) // -math.prod(dims)
    return tuple(dims) if math.prod(dims) == math.prod(shape) else None


def _resized(old: Shape, new: Shape, out: Shape) -> Shape:
    """An axis that was kept, or enlarged a whole number of times, still is. Others have a fixed size."""
    return tuple(
        now * (size // was) if size == was or (was > 1 and size % was == 0) else size
        for was, now, size in zip(old, new, out, strict=True)
    )


class _Writer:
    """Writes a size that is right in every run."""

    def __init__(self, traces: list[_Trace], tensors: dict[str, gs.Tensor], visible: set[str]) -> None:
        self._traces = traces
        self._tensors = tensors
        self._order = {name: position for position, name in enumerate(traces[0].shapes)}
        self._first_with: dict[Sizes, tuple[str, int]] = {}
        for name in traces[0].shapes:
            for axis, sizes in enumerate(self._dims(name) if name in visible else ()):
                self._first_with.setdefault(sizes, (name, axis))

    def _dims(self, name: str) -> list[Sizes]:
        return list(
            zip(*(trace.shapes[name] for trace in self._traces if name in trace.shapes), strict=False)
        )

    def target(self, node: gs.Node, b: Builder) -> gs.Tensor:
        """A constant wherever 0 and -1 can say it; else it is read from other tensors' shapes."""
        is_reshape = node.op == "Reshape"
        given, wanted = self._dims(node.inputs[0].name), self._dims(node.outputs[0].name)
        dims: list[Any] = [
            sizes[0]
            if len(set(sizes)) == 1
            else 0
            if is_reshape and given[axis : axis + 1] == [sizes]
            else None
            for axis, sizes in enumerate(wanted)
        ]
        spare = 1 if is_reshape else 0
        if dims.count(None) > spare:
            dims = [
                self._read(node, b, wanted[axis]) if dim is None else dim for axis, dim in enumerate(dims)
            ]
        if sum(dim is None for dim in dims) > spare:
            raise BuildError(
                f'the {node.op} "{label(node)}" has a size baked in, and no tensor before it tells the new '
                "one. Give fixed sizes, or export the model with dynamic ones."
            )
        dims = [-1 if dim is None else dim for dim in dims]
        if all(isinstance(dim, int) for dim in dims):
            return b.tensor(np.array(dims, np.int64))
        return b.op("Concat", *(_ints(dim) if isinstance(dim, int) else dim for dim in dims), axis=0)

    def _read(self, node: gs.Node, b: Builder, sizes: Sizes) -> gs.Tensor | None:
        """A dimension of the node's input times a constant, or a dimension of an earlier tensor."""
        for axis, given in enumerate(self._dims(node.inputs[0].name)):
            ratios = {Fraction(size, each or 1) for size, each in zip(sizes, given, strict=False)}
            if len(ratios) == 1:
                size = b.op("Gather", b.op("Shape", node.inputs[0]), _ints(axis))
                for op, factor in zip(("Mul", "Div"), ratios.pop().as_integer_ratio(), strict=True):
                    size = size if factor == 1 else b.op(op, size, _ints(factor))
                return size
        name, axis = self._first_with.get(sizes, (node.outputs[0].name, 0))
        if self._order[name] >= self._order[node.outputs[0].name]:
            return None
        return b.op("Gather", b.op("Shape", self._tensors[name]), _ints(axis))


def _ints(value: int) -> np.ndarray:
    return np.array([value], np.int64)
