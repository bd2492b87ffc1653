"""Normalisation layers."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite


@dataclass(frozen=True)
class _Norm:
    x: Tensor
    axes: list[int]
    epsilon: float
    is_inside_root: bool
    is_fusable: bool = False


@rewrite("Div", "InstanceNormalization", "MeanVarianceNormalization", "Mul")
def normalization(node: Node, b: Rewriter) -> Results:
    """A normalisation to zero mean and unit variance is put in the one form that compiles to a single stage.

    That form works on the last axis of rank 3 or 4, with Pow, Sqrt and Div. The compiler rejects most other
    axes and ranks, Model Optimizer crashes on several axes, and unfused, the square overflows FP16 at 256.
    """
    x = node.inputs[0]
    if node.op == "InstanceNormalization":
        if len(x.shape) <= 4:
            return None
        return b.reshape(b.like(node, b.reshape(x, [*x.shape[:2], -1]), *node.inputs[1:]), x.shape)
    if node.op == "MeanVarianceNormalization":
        axes = sorted(axis % len(x.shape) for axis in node.attrs.get("axes", [0, 2, 3]))
        return _emit(b, _Norm(x, axes, 1e-9, is_inside_root=False))
    norm = _match(node)
    return None if norm is None or (norm.is_fusable and _is_last_axis(norm)) else _emit(b, norm)


def _is_last_axis(norm: _Norm) -> bool:
    shape = norm.x.shape
    return norm.axes == [len(shape) - 1] and (len(shape) == 3 or (len(shape) == 4 and shape[0] == 1))


def _emit(b: Rewriter, norm: _Norm) -> Tensor:
    perm = [axis for axis in range(len(norm.x.shape)) if axis not in norm.axes] + norm.axes
    moved = x = b.transpose(norm.x, perm)
    if not _is_last_axis(norm):
        x = b.reshape(moved, [1, -1, math.prod(norm.x.shape[axis] for axis in norm.axes)])
    centred = x - b.op("ReduceMean", x, axes=[-1])
    variance = b.op("ReduceMean", b.op("Pow", centred, 2), axes=[-1])
    if norm.is_inside_root:
        deviation = b.op("Sqrt", variance + norm.epsilon)
    else:
        deviation = b.op("Sqrt", variance) + norm.epsilon
    return b.transpose(b.reshape(centred / deviation, moved.shape), np.argsort(perm).tolist())


def _match(node: Node) -> _Norm | None:
    """(x - mean) / deviation, or the product with the deviation's reciprocal."""
    if node.op == "Div":
        return _match_parts(node.inputs[0], node.inputs[1], divides=True)
    for centred, factor in itertools.permutations(node.inputs):
        inverse = factor.producer("Div", "Reciprocal")
        if inverse and (inverse.op == "Reciprocal" or inverse.inputs[0].scalar == 1):
            return _match_parts(centred, inverse.inputs[-1], divides=False)
    return None


def _match_parts(centred: Tensor, deviation: Tensor, divides: bool) -> _Norm | None:
    outer, outside = _without_epsilon(deviation)
    root, difference = outer.producer("Pow", "Sqrt"), centred.producer("Sub")
    if not root or not difference or (root.op == "Pow" and root.inputs[1].scalar != 0.5):
        return None
    inner, inside = _without_epsilon(root.inputs[0])
    mean, variance = _mean(difference.inputs[1]), _mean(inner)
    if not mean or not variance or (inside and outside) or mean.axes != variance.axes:
        return None
    square = variance.inputs[0].producer("Mul", "Pow")
    if not square or square.inputs[0] is not centred or mean.inputs[0] is not difference.inputs[0]:
        return None
    if not (square.inputs[1] is centred if square.op == "Mul" else square.inputs[1].scalar == 2):
        return None
    is_fusable = divides and square.op == "Pow" and root.op == "Sqrt"
    return _Norm(mean.inputs[0], mean.axes, inside or outside, not outside, is_fusable)


def _without_epsilon(tensor: Tensor) -> tuple[Tensor, float]:
    if addition := tensor.producer("Add"):
        for term, epsilon in itertools.permutations(addition.inputs):
            if epsilon.scalar is not None:
                return term, epsilon.scalar
    return tensor, 0.0


def _mean(tensor: Tensor) -> Node | None:
    node = tensor.producer("ReduceMean")
    return node if node and node.attrs.get("keepdims", 1) else None
