"""QuantizeLinear and DequantizeLinear with a scale for each channel."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Node
from modelbuild.graph.opsets.registry import down
from modelbuild.graph.rewriter import Results, Rewriter


@down("QuantizeLinear DequantizeLinear", 13)
def without_axis(node: Node, b: Rewriter) -> Results:
    """One scale stays as it is. Several become arithmetic."""
    x, scale, zero = node.inputs[0], node.inputs[1], node.input(2)
    if scale.shape in ([], [1]):
        return b.keep(node, axis=None)
    if scale.elem_type != np.float32:
        raise CannotRewrite(f"its scales are {scale.elem_type}")
    along = [-1] + [1] * (x.rank - 1 - node["axis"] % x.rank)
    scale = b.op("Reshape", scale, along)
    offset = b.op("Reshape", b.cast(zero, np.float32), along) if zero else 0
    if node.op == "DequantizeLinear":
        return (b.cast(x, np.float32) - offset) * scale
    dtype = zero.elem_type if zero else np.dtype(np.uint8)
    if dtype.kind not in "iu":
        raise CannotRewrite(f"it gives {dtype}")
    steps = b.op("Round", b.cast(x, np.float32) / scale) + offset
    return b.cast(b.op("Clip", steps, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)
