"""Linear layers."""

from __future__ import annotations

import math

from modelbuild.graph.nodes import Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

MOST_ROWS = 4
"""Up to here, a stage for each row is no more stages than the convolution takes."""


@rewrite("Gemm", "MatMul")
def linear(node: Node, b: Rewriter) -> Results:
    """A Linear layer over many rows becomes a 1x1 convolution.

    The compiler gives each row a stage of its own, and takes minutes over a few thousand. As a convolution
    the layer is a few stages and two transposes, and can run on the device's convolution engine.
    """
    x, weights, shape = node.inputs[0], node.inputs[1].value, node.outputs[0].shape
    if weights is None or x.kind != "f" or weights.ndim < 2 or math.prod(weights.shape[:-2]) > 1:
        return None
    rows = math.prod(shape[:-1])
    if rows <= MOST_ROWS:
        return None
    weights = weights.reshape(weights.shape[-2:])
    kernel = weights if node.attrs.get("transB") else weights.T
    if node.attrs.get("transA"):
        x = b.transpose(x, [1, 0])
    if (alpha := node.attrs.get("alpha", 1)) != 1:
        kernel = kernel * alpha
    # An image keeps its height and width, so that the transposes around it cancel.
    height = shape[1] if len(shape) == 4 and shape[0] == 1 else _squarest_height(rows)
    image = b.transpose(b.reshape(x, [1, height, rows // height, x.shape[-1]]), [0, 3, 1, 2])
    image = b.op("Conv", image, kernel[:, :, None, None], kernel_shape=[1, 1])
    y = b.reshape(b.transpose(image, [0, 2, 3, 1]), shape)
    bias = node.input(2)
    return y if bias is None else y + bias * node.attrs.get("beta", 1)


def _squarest_height(rows: int) -> int:
    """No more than the width: a tall, narrow image is cut into many more tiles."""
    return max(height for height in range(1, math.isqrt(rows) + 1) if rows % height == 0)
