"""Operators that took fewer types in older opsets."""

from __future__ import annotations

from functools import reduce
from typing import Any

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.opsets import signature
from modelbuild.graph.opsets.registry import retype
from modelbuild.graph.rewriter import Results, Rewriter


def _refuse(node: Node) -> CannotRewrite:
    return CannotRewrite(signature.type_problem(node))


def _through(node: Node, b: Rewriter, dtype: Any, count: int | None = None) -> list[Tensor]:
    """The node on its first `count` inputs cast to `dtype`, with its first result cast back."""
    inputs = [each and b.cast(each, dtype) for each in node.inputs[:count]]
    inputs += node.inputs[len(inputs) :]
    if signature.type_problem(node, inputs):
        raise _refuse(node)
    first, *rest = b.keep(node, inputs)
    is_test = node.op in ("Equal", "Greater", "Less")
    return [first if is_test else b.cast(first, node.inputs[0].elem_type), *rest]


def _is_narrow(node: Node) -> bool:
    """Whether int32 and float32 both hold every value of the first input."""
    return node.inputs[0].kind in "biu" and node.inputs[0].elem_type.itemsize <= 2


@retype("Add Div Mul Sub")
def in_int32(node: Node, b: Rewriter) -> Results:
    """The cast back wraps around as the narrow operation does."""
    if not _is_narrow(node):
        raise _refuse(node)
    return _through(node, b, np.int32)


@retype("ReduceMax ReduceMin")
def extreme_in_float32(node: Node, b: Rewriter) -> Results:
    """Clipped, since the extreme of no elements is that of the type."""
    if not _is_narrow(node):
        raise _refuse(node)
    x = node.inputs[0]
    (result,) = b.keep(node, [b.cast(x, np.float32), node.input(1)])
    limits = (0, 1) if x.kind == "b" else (np.iinfo(x.elem_type).min, np.iinfo(x.elem_type).max)
    return b.cast(b.op("Clip", result, *limits), x.elem_type)


@retype("CumSum Greater Less MaxPool")
def in_float32(node: Node, b: Rewriter) -> Results:
    if not _is_narrow(node) and node.inputs[0].elem_type != np.float16:
        raise _refuse(node)
    return _through(node, b, np.float32, 1 if node.op == "CumSum" else None)


@retype("Pad")
def pad_in_float32(node: Node, b: Rewriter) -> Results:
    if not _is_narrow(node):
        raise _refuse(node)
    inputs = [each if index == 1 else b.cast(each, np.float32) for index, each in enumerate(node.inputs)]
    return b.cast(b.keep(node, inputs)[0], node.inputs[0].elem_type)


@retype("Max Min")
def extreme_by_where(node: Node, b: Rewriter) -> Results:
    if _is_narrow(node):
        return _through(node, b, np.float32)
    if node.inputs[0].kind not in "iu":
        raise _refuse(node)
    test = "Greater" if node.op == "Max" else "Less"
    return reduce(lambda x, y: b.op("Where", b.op(test, x, y), x, y), node.inputs)


@retype("Relu")
def relu_by_max(node: Node, b: Rewriter) -> Results:
    return b.op("Max", node.inputs[0], 0)


@retype("Equal")
def equal_by_order(node: Node, b: Rewriter) -> Results:
    if _is_narrow(node):
        return _through(node, b, np.int32)
    if node.inputs[0].kind != "f":
        raise _refuse(node)
    unlike = [b.op(op, *node.inputs) for op in ("Less", "Greater")] + [b.op("IsNaN", x) for x in node.inputs]
    return b.op("Not", reduce(lambda x, y: b.op("Or", x, y), unlike))


@retype("Pow")
def pow_in_one_type(node: Node, b: Rewriter) -> Results:
    """An integer base goes through float64, which is exact to 2**53, unless a few products do."""
    base, exponent = node.inputs
    if base.kind not in "iu":
        return _through(node, b, base.elem_type)
    if exponent.shape == [] and exponent.value in (1, 2, 3, 4):
        return reduce(Tensor.__mul__, [base] * int(exponent.value))
    return _through(node, b, np.float64)


@retype("BatchNormalization IsInf IsNaN")
def in_single_precision(node: Node, b: Rewriter) -> Results:
    inputs = [b.cast(each, np.float32) for each in node.inputs]
    if any(each.elem_type.itemsize > 4 for each in node.inputs):
        raise _refuse(node)
    (result,) = b.keep(node, inputs)
    return b.cast(result, node.inputs[0].elem_type) if node.op == "BatchNormalization" else result
