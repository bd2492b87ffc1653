"""Einsum, MatMul and Det, and transposes of a high rank."""

from __future__ import annotations

import functools
import itertools
import math
import operator

from modelbuild.api.lazy import np
from modelbuild.graph.einsum import decompose
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite


@rewrite("Einsum", any_shape=True)
def einsum(node: Node, b: Rewriter) -> Results:
    """Einsum becomes transposes, MatMuls and sums."""
    return decompose(b, node["equation"], node.inputs)


@rewrite("MatMul:rank5", "Transpose:rank7")
def high_rank(node: Node, b: Rewriter) -> Results:
    """MatMul above rank 4 folds its batch axes into one; Transpose above rank 6, axes that stay together."""
    if max(len(tensor.shape) for tensor in node.inputs) <= (4 if node.op == "MatMul" else 6):
        return None
    result = _matmul(b, *node.inputs) if node.op == "MatMul" else _transpose(b, node)
    return None if result is None else b.reshape(result, node.outputs[0].shape)


def _matmul(b: Rewriter, left: Tensor, right: Tensor) -> Tensor:
    left, right = _matrices(b, left, right)
    if math.prod(right.shape[:-2]) == 1:
        return b.op("MatMul", b.reshape(left, [-1, left.shape[-1]]), b.reshape(right, right.shape[-2:]))
    batch = np.broadcast_shapes(tuple(left.shape[:-2]), tuple(right.shape[:-2]))

    def folded(x: Tensor) -> Tensor:
        matrix = x.shape[-2:]
        return b.reshape(x if math.prod(x.shape[:-2]) == 1 else b.expand(x, [*batch, *matrix]), [-1, *matrix])

    return b.op("MatMul", folded(left), folded(right))


def _transpose(b: Rewriter, node: Node) -> Tensor | None:
    x = node.inputs[0]
    moved = [axis for axis in node.attrs["perm"] if x.shape[axis] != 1]
    following = dict(itertools.pairwise(sorted(moved)))
    runs: list[list[int]] = []
    for axis in moved:
        if runs and following.get(runs[-1][-1]) == axis:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    if len(runs) == len(x.shape):
        return None
    in_order = sorted(runs)
    folded = b.reshape(x, [math.prod(x.shape[axis] for axis in run) for run in in_order])
    return b.transpose(folded, [in_order.index(run) for run in runs])


@rewrite("MatMul:vector")
def vector_product(node: Node, b: Rewriter) -> Results:
    """A vector in a MatMul becomes a matrix of one row or column."""
    left, right = node.inputs
    if min(left.rank, right.rank) > 1:
        return None
    return b.reshape(b.op("MatMul", *_matrices(b, left, right)), node.outputs[0].shape)


def _matrices(b: Rewriter, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    return b.reshape(left, [1, -1]) if left.rank == 1 else left, b.reshape(
        right, [-1, 1]
    ) if right.rank == 1 else right


@rewrite("Det")
def determinant(node: Node, b: Rewriter) -> Results:
    """The determinant of a matrix of up to 5 rows becomes a signed sum of products."""
    x = node.inputs[0]
    if (size := x.shape[-1]) > 5:
        return None
    orders = np.array(list(itertools.permutations(range(size))))
    signs = np.linalg.det(np.eye(size)[orders]).round()
    flat = b.reshape(x, [-1, size * size])
    terms = functools.reduce(
        operator.mul, (b.gather(flat, orders[:, row] + row * size, 1) for row in range(size))
    )
    return b.reshape(b.op("ReduceSum", terms * signs, axes=[1]), x.shape[:-2])


@rewrite("Gemm")
def gemm(node: Node, b: Rewriter) -> Results:
    """A Gemm becomes MatMul and Add."""
    left, right = (
        b.transpose(x, [1, 0]) if node[flag] else x
        for x, flag in zip(node.inputs, ("transA", "transB"), strict=False)
    )
    y = b.op("MatMul", left, right)
    y = y if node["alpha"] == 1 else y * node["alpha"]
    if not (bias := node.input(2)):
        return y
    return y + (bias if node["beta"] == 1 else bias * node["beta"])


@rewrite("Gemm:computed")
def computed_gemm(node: Node, b: Rewriter) -> Results:
    """A Gemm whose weights are computed becomes MatMul and Add."""
    return None if node.inputs[1].is_constant else gemm.apply(node, b)
