"""Operators that work along an axis."""

from __future__ import annotations

import math

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

LONGEST_MATRIX = 1024
COMBINE = {
    "ReduceMax": "Max",
    "ReduceMean": "Add",
    "ReduceMin": "Min",
    "ReduceProd": "Mul",
    "ReduceSum": "Add",
}


@rewrite("CumSum")
def cumulative_sum(node: Node, b: Rewriter) -> Results:
    """CumSum becomes a product with a triangle of ones; for integers and long axes, shifted sums."""
    x, axis = node.inputs[0], node.inputs[1].scalar
    if axis is None:
        return None
    axis %= len(x.shape)
    size = x.shape[axis]
    exclusive, reverse = node.attrs.get("exclusive", 0), node.attrs.get("reverse", 0)
    if x.kind == "f" and size <= LONGEST_MATRIX:
        triangle = np.triu(np.ones((size, size)), exclusive)
        return b.mix(x, axis, triangle.T if reverse else triangle)

    def shifted(tensor: Tensor, by: int) -> Tensor:
        return b.pad(tensor, {axis: (-by, by) if reverse else (by, -by)})

    x = shifted(x, exclusive)
    for power in range((size - 1).bit_length()):
        x = x + shifted(x, 2**power)
    return x


@rewrite("Hardmax")
def hardmax(node: Node, b: Rewriter) -> Results:
    """Hardmax becomes ArgMax, compared with each position."""
    x = node.inputs[0]
    if node.opset >= 13 and node["axis"] % x.rank < x.rank - 1:
        places = np.arange(x.shape[node["axis"]]).reshape(-1, *[1] * (x.rank - 1 - node["axis"] % x.rank))
        return b.cast(b.op("Equal", b.op("ArgMax", x, axis=node["axis"]), places), x.dtype)
    rows = b.reshape(x, [math.prod(x.shape[: node["axis"]]), -1])
    is_largest = b.op("Equal", b.op("ArgMax", rows, axis=1), np.arange(rows.shape[1], dtype=np.int64))
    return b.reshape(b.cast(is_largest, x.dtype), x.shape)


@rewrite("ArgMax:last", "ArgMin:last")
def last_index(node: Node, b: Rewriter) -> Results:
    """An ArgMax or ArgMin that takes the last of equal values works on the reversed axis."""
    if not node.attrs.get("select_last_index"):
        return None
    x, axis = node.inputs[0], node.attrs.get("axis", 0)
    backwards = b.gather(x, range(x.shape[axis])[::-1], axis)
    return x.shape[axis] - 1 - b.like(node, backwards, select_last_index=None)


@rewrite("ReduceProd", "ReduceMax:integer", "ReduceMean:integer", "ReduceMin:integer", "ReduceSum:integer")
def reduce_by_halves(node: Node, b: Rewriter) -> Results:
    """ReduceProd, and any reduction of integers, combines one half with the other until one value is left."""
    x, y = node.inputs[0], node.outputs[0]
    if (x.kind == "f" and node.op != "ReduceProd") or 0 in x.shape:
        return None
    count = math.prod(x.shape) // math.prod(y.shape)
    for axis in node.axes:
        while (size := x.shape[axis]) > 1:
            half = size // 2
            pairs = b.op(COMBINE[node.op], b.slice(x, axis, 0, half), b.slice(x, axis, half, 2 * half))
            x = b.concat([pairs, b.slice(x, axis, 2 * half, size)], axis)
    return b.reshape(x / count if node.op == "ReduceMean" else x, y.shape)


@rewrite("ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare", any_shape=True)
def reduce_by_sum(node: Node, b: Rewriter) -> Results:
    """A reduction that is a function of a sum becomes ReduceSum."""
    x, axes = node.inputs[0], node.axes

    def reduced(op: str, terms: Tensor, keepdims: int = node["keepdims"]) -> Tensor:
        return b.op(op, terms, axes=axes, keepdims=keepdims) if axes else terms

    if node.op == "ReduceLogSumExp":
        powers = b.op("Exp", x - reduced("ReduceMax", x, 1))
        return b.op("Log", reduced("ReduceSum", powers)) + reduced("ReduceMax", x)
    if node.op == "ReduceLogSum":
        return b.op("Log", reduced("ReduceSum", x))
    squares = reduced("ReduceSum", x * x)
    return b.op("Sqrt", squares) if node.op == "ReduceL2" else squares


@rewrite("LogSoftmax", any_shape=True)
def log_softmax(node: Node, b: Rewriter) -> Results:
    """LogSoftmax subtracts the logarithm of the sum, since that of a softmax is -inf below about -100."""
    x, axis = node.inputs[0], node["axis"]
    axes = [axis] if node.opset >= 13 else list(range(axis % x.rank, x.rank))
    shifted = x - b.op("ReduceMax", x, axes=axes)
    return shifted - b.op("Log", b.op("ReduceSum", b.op("Exp", shifted), axes=axes))


@rewrite("LpNormalization", any_shape=True)
def lp_normalization(node: Node, b: Rewriter) -> Results:
    """LpNormalization becomes a division by the norm, or by 1 where that is 0."""
    x = node.inputs[0]
    norm = b.op(f"ReduceL{node['p']}", x, axes=[node["axis"]])
    return x / b.op("Where", b.op("Greater", norm, 0), norm, 1)
