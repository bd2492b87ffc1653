"""Arithmetic in the forms that pnnx knows."""

from __future__ import annotations

import functools
import operator

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.rewrites import elementwise


@rewrite("Max", "Min")
def pairwise(node: Node, b: Rewriter) -> Results:
    """Max and Min take two operands at a time."""
    return None if len(node.inputs) == 2 else functools.reduce(functools.partial(b.op, node.op), node.inputs)


@rewrite("Softmax")
def softmin(node: Node, b: Rewriter) -> Results:
    """A Neg before a Softmax becomes a product, or pnnx would fuse the two into a layer that ncnn lacks."""
    negation = node.inputs[0].producer("Neg")
    return b.like(node, negation.inputs[0] * -1) if negation else None


@rewrite("Clip")
def clip(node: Node, b: Rewriter) -> Results:
    """A Clip with a computed or a missing bound becomes Max and Min."""
    x, low, high = node.inputs[0], node.input(1), node.input(2)
    if low and high and low.is_constant and high.is_constant and low.scalar <= high.scalar:
        return None
    x = b.op("Max", x, low) if low else x
    return b.op("Min", x, high) if high else x


@rewrite("BatchNormalization", "InstanceNormalization")
def channel_norm(node: Node, b: Rewriter) -> Results:
    """A batch or instance norm of anything but one image, or with computed parameters, is spelt out."""
    x, parameters = node.inputs[0], node.inputs[1:]
    if len(node.outputs) > 1 or node["training_mode"]:
        return None
    is_constant = all(each.is_constant for each in parameters)
    if x.shape[0] == 1 and is_constant and (x.rank == 4 or (x.producer("Conv") and len(parameters) == 4)):
        return None
    if node.op == "BatchNormalization":
        return elementwise.batch_norm.apply(node, b)
    scale, bias = (b.reshape(each, [-1] + [1] * (x.rank - 2)) for each in parameters)
    rows = b.reshape(x, [1, x.shape[0] * x.shape[1], -1])
    width = rows.shape[-1]
    if x.shape[0] == 1 and is_constant:
        return b.reshape(b.like(node, b.reshape(x, [1, -1, 1, width]), *parameters), x.shape)
    normal = b.op("LayerNormalization", rows, np.ones(width), np.zeros(width), epsilon=node["epsilon"])
    return b.reshape(normal, x.shape) * scale + bias


@rewrite("ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum")
def reduction(node: Node, b: Rewriter) -> Results:
    """A sum over one axis becomes a mean, since pnnx loses that axis; the others take one axis at a time."""
    x, axes = node.inputs[0], node.axes
    if node.op == "ReduceSum" and len(axes) == 1:
        return b.op("ReduceMean", x, axes=axes, keepdims=node["keepdims"]) * x.shape[axes[0]]
    if node.op == "ReduceSum" or len(axes) == 1:
        return None
    for axis in axes:
        x = b.op(node.op, x, axes=[axis])
    return b.reshape(x, node.outputs[0].shape)


@rewrite("Add", "Mul", cleanup=True)
def constant_last(node: Node, b: Rewriter) -> Results:
    """A constant operand comes second, which is where pnnx looks for a bias to fuse."""
    return b.like(node, *node.inputs[::-1]) if node.inputs[0].is_constant else None


@rewrite("Concat", "GridSample")
def computed_constant(node: Node, b: Rewriter) -> Results:
    """A constant that pnnx would take for a number, or that has a batch, is made to depend on the input."""

    def is_lost(x: Tensor) -> bool:
        return x.is_constant and (x.scalar is not None if node.op == "Concat" else x.shape[0] > 1)

    variable = next((x for x in node.inputs if not x.is_constant), None)
    if variable is None or not any(map(is_lost, node.inputs)):
        return None
    zero = b.op("Sign", b.slice(b.reshape(variable, [1, -1]), 1, 0, 1)) * 0
    inputs = [b.reshape(zero + b.reshape(x, [1, -1]), x.shape) if is_lost(x) else x for x in node.inputs]
    return b.like(node, *inputs)


@rewrite("Pow")
def power(node: Node, b: Rewriter) -> Results:
    """A power becomes products, or is taken of the magnitude: ncnn's needs a base above zero."""
    x, exponent = node.inputs[0], b.cast(node.inputs[1], np.float32)
    if exponent.scalar == 2 or (node.is_new and x.producer("Max")):
        return None
    if exponent.scalar in (1, 3, 4):
        return functools.reduce(operator.mul, [x] * int(exponent.scalar))
    if exponent.scalar == 0.5:
        return b.op("Sqrt", x)
    magnitude = b.op("Pow", b.op("Max", b.op("Abs", x), float(np.finfo(np.float32).tiny)), exponent)
    is_odd = b.op("Abs", exponent - b.op("Round", exponent / 2) * 2)
    sign = b.op("Sign", x)
    is_zero = (1 - b.op("Abs", sign)) * b.op("Relu", b.op("Sign", exponent))
    return magnitude * (1 - is_zero - b.op("Relu", b.op("Neg", sign)) * is_odd * 2)
