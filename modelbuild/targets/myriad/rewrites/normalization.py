"""Normalisation layers."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.targets.myriad.rewrites.convolution import engine_result

NEGLIGIBLE = 1e-11
"""An epsilon up to here changes only results that come from values below FP16's range."""


@dataclass(frozen=True)
class _Norm:
    x: Tensor
    axes: list[int]
    epsilon: float
    is_inside_root: bool
    is_fusable: bool = False

    @property
    def needs_correction(self) -> bool:
        return self.is_inside_root and self.epsilon > NEGLIGIBLE


@rewrite("Div", "InstanceNormalization", "MeanVarianceNormalization", "Mul")
def normalization(node: Node, b: Rewriter) -> Results:
    """A normalisation to zero mean and unit variance is built on the one form that compiles to an MVN stage.

    That form works on the last axis of rank 3 or 4, with Pow, Sqrt and Div. The compiler rejects most other
    axes and ranks, Model Optimizer crashes on several axes, and unfused, the square overflows FP16 at 256.
    The stage adds epsilon after the root, wherever the graph has it: `_epsilon_inside` corrects that.
    """
    x = node.inputs[0]
    if node.op == "InstanceNormalization":
        if len(x.shape) <= 4 and node["epsilon"] <= NEGLIGIBLE:
            return None
        scale, bias = (b.reshape(vector, [-1] + [1] * (x.rank - 2)) for vector in node.inputs[1:])
        return _emit(b, _Norm(x, [*range(2, x.rank)], node["epsilon"], is_inside_root=True)) * scale + bias
    if node.op == "MeanVarianceNormalization":
        axes = sorted(axis % len(x.shape) for axis in node.attrs.get("axes", [0, 2, 3]))
        return _emit(b, _Norm(x, axes, 1e-9, is_inside_root=False))
    norm = _match(node)
    if norm is None or (norm.is_fusable and _is_last_axis(norm) and not norm.needs_correction):
        return None
    return _emit(b, norm)


def _is_last_axis(norm: _Norm) -> bool:
    shape = norm.x.shape
    return norm.axes == [len(shape) - 1] and (len(shape) == 3 or (len(shape) == 4 and shape[0] == 1))


def _off_chip(b: Rewriter, norm: _Norm) -> _Norm:
    """The same norm of twice the values, if it would read a reshaped result of the convolution engine.

    See `off_chip`. If that result has no other reader, the factor merges into the weights.
    """
    source = engine_result(norm.x)
    if source is None or (source is norm.x and _is_last_axis(norm)):
        return norm
    epsilon = norm.epsilon * (4 if norm.is_inside_root else 2)
    return replace(norm, x=b.reshape(source * 2, norm.x.shape), epsilon=epsilon)


def _emit(b: Rewriter, norm: _Norm) -> Tensor:
    if norm.axes[-1] == norm.x.rank - 1:
        norm = _off_chip(b, norm)
    perm = [axis for axis in range(len(norm.x.shape)) if axis not in norm.axes] + norm.axes
    moved = x = b.transpose(norm.x, perm)
    if not _is_last_axis(norm):
        x = b.reshape(moved, [1, -1, math.prod(norm.x.shape[axis] for axis in norm.axes)])
    centred = x - b.op("ReduceMean", x, axes=[-1])
    variance = b.op("ReduceMean", b.op("Pow", centred, 2), axes=[-1])
    if norm.needs_correction:
        y = _epsilon_inside(b, centred / (b.op("Sqrt", variance) + math.sqrt(norm.epsilon)))
    elif norm.is_inside_root:
        y = centred / b.op("Sqrt", variance + norm.epsilon)
    else:
        y = centred / (b.op("Sqrt", variance) + norm.epsilon)
    return b.transpose(b.reshape(y, moved.shape), np.argsort(perm).tolist())


def _epsilon_inside(b: Rewriter, n: Tensor) -> Tensor:
    """From n = d / (s + e), where s is the deviation of d, exactly d / sqrt(s^2 + e^2).

    The root mean square of n is r = s / (s + e), so the factor is 1 / sqrt(r^2 + (1 - r)^2). That lies
    between 1 and 1.42, and nothing on the way can overflow, however large d is.
    """
    square = b.op("ReduceMean", b.op("Pow", n, 2), axes=[-1])
    return n * b.op("Pow", (square - b.op("Sqrt", square)) * 2 + 1, -0.5)


def _match(node: Node) -> _Norm | None:
    """(x - mean) / deviation, or the product with the deviation's reciprocal."""
    if node.op == "Div":
        return _match_parts(node.inputs[0], node.inputs[1], divides=True)
    for centred, factor in itertools.permutations(node.inputs):
        inverse, power = factor.producer("Div", "Reciprocal"), factor.producer("Pow")
        if inverse and (inverse.op == "Reciprocal" or inverse.inputs[0].scalar == 1):
            return _match_parts(centred, inverse.inputs[-1], divides=False)
        if power and power.inputs[1].scalar == -1:
            return _match_parts(centred, power.inputs[0], divides=False)
        if power and power.inputs[1].scalar == -0.5:
            return _match_parts(centred, factor, divides=False, exponent=-0.5)
    return None


def _match_parts(centred: Tensor, deviation: Tensor, divides: bool, exponent: float = 0.5) -> _Norm | None:
    outer, outside = _without_epsilon(deviation)
    root, difference = outer.producer("Pow", "Sqrt"), centred.producer("Sub")
    if not root or not difference or (root.op == "Pow" and root.inputs[1].scalar != exponent):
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


@rewrite("Div")
def unit_length(node: Node, b: Rewriter) -> Results:
    """x / max(norm, e) is fused into one stage only where that is right, and otherwise kept from it.

    The compiler makes x / sqrt(sum + e) of it, and of x / (norm + e), and then has that stage only for the
    channels or the whole of one image. With a negligible e, such as torch's, the stage is the better form:
    its squares do not overflow, and e does not become 0.
    """
    x, guard = node.inputs[0], node.inputs[1].producer("Add", "Clip", "Max")
    if not guard or len(guard.inputs) != 2:
        return None
    norm, epsilon = sorted(guard.inputs, key=lambda tensor: tensor.scalar is not None)
    total = _sum_of_squares(norm, x)
    if total is None or epsilon.scalar is None:
        return None
    is_fused = total.op == "ReduceSum" and guard.op != "Clip"
    has_stage = (
        x.rank in (2, 4)
        and x.shape[0] == 1
        and total["keepdims"]
        and total.axes in ([1], [*range(1, x.rank)])
    )
    if not has_stage or not 0 < epsilon.scalar <= NEGLIGIBLE:
        return x * b.op("Pow", node.inputs[1], -1) if is_fused else None
    if is_fused:
        return None
    norm = b.op("Sqrt", b.op("ReduceSum", b.op("Pow", x, 2), axes=total.axes))
    return x / b.op("Add" if guard.op == "Add" else "Max", norm, epsilon.scalar)


def _sum_of_squares(norm: Tensor, x: Tensor) -> Node | None:
    """The reduction, if `norm` is the L2 norm of `x`."""
    if reduction := norm.producer("ReduceL2"):
        return reduction if reduction.inputs[0] is x else None
    root = norm.producer("Sqrt")
    reduction = root and root.inputs[0].producer("ReduceSum")
    square = reduction and reduction.inputs[0].producer("Pow")
    return reduction if square and square.inputs[0] is x and square.inputs[1].scalar == 2 else None


@rewrite("LRN")
def local_response(node: Node, b: Rewriter) -> Results:
    """An LRN's bias is factored out unless it is a whole number: the compiler drops its fraction."""
    bias = node["bias"]
    if bias <= 0 or float(bias).is_integer():
        return None
    return b.like(node, node.inputs[0], bias=1.0, alpha=node["alpha"] / bias) * bias ** -node["beta"]
