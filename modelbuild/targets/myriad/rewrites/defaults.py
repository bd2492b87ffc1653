"""Attributes and inputs whose defaults the 2021.4 tools get wrong."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.float16 import LARGEST
from modelbuild.graph.nodes import Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.rewrites import products


@rewrite("LeakyRelu", any_shape=True)
def leaky_relu(node: Node, b: Rewriter) -> Results:
    """LeakyRelu's default slope is written out: Model Optimizer assumes another.

    A slope beyond 0 to 1, which the compiler refuses, becomes a sum.
    """
    x, slope = node.inputs[0], node["alpha"]
    if not 0 <= slope <= 1:
        return b.op("Relu", x) - b.op("Relu", b.op("Neg", x)) * slope
    return None if "alpha" in node.attrs else b.like(node, x, alpha=0.01)


@rewrite("GatherElements")
def gather_axis(node: Node, b: Rewriter) -> Results:
    """GatherElements' axis is counted from the front: the compiler refuses a negative one."""
    return b.like(node, *node.inputs, axis=node["axis"] % node.inputs[0].rank) if node["axis"] < 0 else None


@rewrite("NonMaxSuppression", any_shape=True)
def score_threshold(node: Node, b: Rewriter) -> Results:
    """NonMaxSuppression with no score threshold is given the lowest: the tools would take 0."""
    if node.input(4) is not None or node.input(2) is None:
        return None
    overlap = node.input(3)
    return b.like(node, *node.inputs[:3], np.zeros(1) if overlap is None else overlap, np.full(1, -LARGEST))


@rewrite("Slice")
def slice_axes(node: Node, b: Rewriter) -> Results:
    """A Slice's default axes are written out: the compiler takes them to be all axes."""
    if node.input(3) is not None:
        return None
    starts = node.inputs[1]
    return b.like(node, *node.inputs[:3], np.arange(starts.shape[0], dtype=starts.dtype), *node.inputs[4:])


@rewrite("LogSoftmax", "Softmax")
def softmax(node: Node, b: Rewriter) -> Results:
    """A softmax over several axes is flattened to work on the last: the compiler takes only one axis."""
    x = node.inputs[0]
    axis = node.attrs.get("axis", 1) % len(x.shape)
    if axis == len(x.shape) - 1 and "axis" in node.attrs:
        return None
    return b.reshape(b.like(node, b.reshape(x, [*x.shape[:axis], -1]), axis=axis), x.shape)


@rewrite("Conv")
def conv_3d(node: Node, b: Rewriter) -> Results:
    """A 3D convolution is given a bias, and its groups are written as one kernel with zeros between them."""
    x, weights, bias = node.inputs[0], node.inputs[1].value, node.input(2)
    groups = node.attrs.get("group", 1)
    if len(x.shape) != 5 or weights is None or (bias is not None and groups == 1):
        return None
    blocks = weights.reshape(groups, -1, *weights.shape[1:])
    dense = np.einsum("goi...,gh->gohi...", blocks, np.eye(groups, dtype=weights.dtype))
    dense = dense.reshape(len(weights), -1, *weights.shape[2:])
    return b.like(node, x, dense, np.zeros(len(weights)) if bias is None else bias, group=1)


@rewrite("Gemm")
def plain_gemm(node: Node, b: Rewriter) -> Results:
    """A Gemm with no bias becomes MatMul: Model Optimizer takes the bias for granted."""
    return None if node.input(2) else products.gemm.apply(node, b)


@rewrite("Mul")
def plain_swish(node: Node, b: Rewriter) -> Results:
    """x * Sigmoid(k * x) becomes the swish of k * x, over k. Model Optimizer takes either factor for x."""
    for x, gate in (node.inputs, node.inputs[::-1]):
        product = (sigmoid := gate.producer("Sigmoid")) and sigmoid.inputs[0].producer("Mul")
        for first, k in (product.inputs, product.inputs[::-1]) if product else ():
            if sigmoid and first is x and k.value is not None and k.value.all():
                return sigmoid.inputs[0] * gate * (1 / k.value)
    return None


@rewrite("RoiAlign", any_shape=True)
def sampling_ratio(node: Node, b: Rewriter) -> Results:
    """RoiAlign's default sampling ratio of 0 is written out: the compiler assumes 1."""
    return None if "sampling_ratio" in node.attrs else b.like(node, *node.inputs, sampling_ratio=0)
