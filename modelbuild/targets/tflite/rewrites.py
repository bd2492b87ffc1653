"""What onnx2tf lacks or gets wrong, and the rewrites that only it needs."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

LACKS = """
    CastLike DFT Elu:alpha LogSoftmax LpPool MaxUnpool NonMaxSuppression:center PRelu:broadcast
    Resize:antialias Resize:cubic STFT
""".split()  # noqa: SIM905
"""Always rewritten. Any other operator is rewritten once onnx2tf has refused it."""
UNRELIABLE = """
    Attention ConvTranspose:irregular Einsum GRU GridSample Hardmax LSTM MaxPool:indices OneHot RNN Resize
""".split()  # noqa: SIM905
"""Rewritten if the file does not verify: onnx2tf's own forms are faster, and mostly right."""


@rewrite("MaxPool", any_shape=True)
def unpadded_pool(node: Node, b: Rewriter) -> Results:
    """Padding is moved out of a MaxPool of unknown size, where onnx2tf would take it for SAME."""
    x, pads = node.inputs[0], node["pads"] or []
    is_fixed = x.shape and all(isinstance(size, int) for size in x.shape[2:])
    if is_fixed or not any(pads) or x.dtype != np.float32 or node.needs(1):
        return None
    ends = np.pad(np.reshape(pads, (2, -1)), ((0, 0), (2, 0))).ravel()
    return b.like(node, b.op("Pad", x, ends, np.finfo(np.float32).min), pads=None)


REWRITES = [unpadded_pool]
