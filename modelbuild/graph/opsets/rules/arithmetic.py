"""Comparisons, products, constants and casts."""

from __future__ import annotations

from functools import reduce

from modelbuild.api.lazy import np
from modelbuild.graph import einsum
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.opsets import fold
from modelbuild.graph.opsets.registry import down, up
from modelbuild.graph.rewriter import Results, Rewriter


@down("LessOrEqual GreaterOrEqual", 12)
def or_equal(node: Node, b: Rewriter) -> Results:
    """For floats, "not the opposite" would be true of NaN."""
    strict, opposite = ("Less", "Greater") if node.op == "LessOrEqual" else ("Greater", "Less")
    if node.inputs[0].kind in "iu":
        return b.op("Not", b.op(opposite, *node.inputs))
    return b.op("Or", b.op(strict, *node.inputs), b.op("Equal", *node.inputs))


@down("Max Mean Min Sum", 8)
def without_broadcast(node: Node, b: Rewriter) -> Results:
    shape = node.inputs[0].shape
    if shape is not None and None not in shape and all(each.shape == shape for each in node.inputs):
        return b.keep(node)
    if node.op in ("Max", "Min"):
        raise CannotRewrite("its inputs may differ in shape, and it broadcasts only from opset 8")
    total = reduce(Tensor.__add__, node.inputs)
    return total / len(node.inputs) if node.op == "Mean" else total


@down("Mod", 28)
def mod(node: Node, b: Rewriter) -> Results:
    """Before 28, a remainder of floats can only have the sign of the dividend."""
    if node["fmod"] or node.inputs[0].kind in "iu":
        return b.keep(node)
    (rest,), divisor = b.keep(node, fmod=1), node.inputs[1]
    return b.op("Where", b.op("Less", b.op("Sign", rest) * b.op("Sign", divisor), 0), rest + divisor, rest)


@down("BitShift", 28)
def shift_within_width(node: Node, b: Rewriter) -> Results:
    if node.inputs[1].required("Y").max(initial=0) >= 8 * node.inputs[0].elem_type.itemsize:
        raise CannotRewrite("a shift by the whole width is defined only from opset 28")
    return b.keep(node)


@down("Einsum", 12)
def einsum_by_matmul(node: Node, b: Rewriter) -> Results:
    return einsum.decompose(b, node["equation"], node.inputs)


@down("Gemm", 29)
def gemm_of_any_rank(node: Node, b: Rewriter) -> Results:
    left, right, bias = node.inputs[0], node.inputs[1], node.input(2)
    if left.rank == 2:
        return b.keep(node)
    if node["transA"] and left.rank > 1:
        left = b.op("Transpose", left, perm=[*range(left.rank - 2), left.rank - 1, left.rank - 2])
    product = b.op("MatMul", left, b.op("Transpose", right, perm=[1, 0]) if node["transB"] else right)
    if left.kind in "iu" and (node["alpha"] % 1 or node["beta"] % 1):
        raise CannotRewrite("it scales integers by a fraction")
    product = product if node["alpha"] == 1 else product * node["alpha"]
    return product + bias * node["beta"] if bias and node["beta"] else product


@down("Gemm", 11)
def gemm_with_bias(node: Node, b: Rewriter) -> Results:
    return b.keep(node, [*node.inputs[:2], node.input(2) or np.zeros(1, node.inputs[0].elem_type)])


@down("Constant", 12)
def constant_as_tensor(node: Node, b: Rewriter) -> Results:
    return b.keep(
        node, **dict.fromkeys(node.attrs) | {"value": node["value"] or b.tensor(fold.constant(node))}
    )


@down("CastLike", 15)
def cast_like(node: Node, b: Rewriter) -> Results:
    return b.cast(node.inputs[0], node.inputs[1].elem_type)


@down("DFT", 20)
def dft_axis_to_attribute(node: Node, b: Rewriter) -> Results:
    (axis,) = node.integers("axis", 2) or [-2]
    return b.keep(node, node.inputs[:2], axis=axis % node.inputs[0].rank)


@up("DFT", 20)
def dft_axis_to_input(node: Node, b: Rewriter) -> Results:
    return b.keep(node, [node.inputs[0], node.input(1), np.int64(node["axis"])], axis=None)
