"""What onnx2tf lacks or gets wrong, and the rewrites that only it needs."""

from __future__ import annotations

from modelbuild.api.lazy import gs, np
from modelbuild.graph.nodes import END, Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

LACKS = """
    CastLike Compress DFT Elu:alpha LogSoftmax LpPool MaxUnpool NonMaxSuppression:center PRelu:broadcast
    Resize:antialias Resize:cubic STFT LSTM:short
""".split()  # noqa: SIM905
"""Always rewritten: the LSTM for speed. Any other is rewritten once onnx2tf has refused it."""
UNRELIABLE = """
    Attention BatchNormalization Einsum GRU GridSample Hardmax LSTM OneHot RNN Resize AveragePool:1d
    AveragePool:irregular Conv:1d Conv:implicit ConvTranspose:extended ConvTranspose:irregular Gather:negative
    GatherElements:negative GatherND:negative Gemm:computed MaxPool:1d MaxPool:3d MaxPool:dilated
    MaxPool:implicit MaxPool:indices Pad:irregular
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


@rewrite("If", any_shape=True)
def empty_guard(node: Node, b: Rewriter) -> Results:
    """An If that gives nothing where there are no boxes, as around torchvision's NMS, becomes a Slice.

    The other branch then always runs, which LiteRT's kernels can do on empty tensors.
    """
    for empty, other, ends in (("then", "else", [END, 0]), ("else", "then", [0, END])):
        if len(node.outputs) == 1 and _gives_nothing(node[f"{empty}_branch"]):
            (result,) = b.inline(node[f"{other}_branch"])
            end = b.op("Gather", ends, b.reshape(b.cast(node.inputs[0], np.int64), [1]))
            return b.op("Slice", result, [0], end, [0]) if result.rank == 1 else None
    return None


def _gives_nothing(branch: gs.Graph) -> bool:
    (result,) = branch.outputs
    return result.shape == [0]


@rewrite("Conv", any_shape=True)
def grouped_conv(node: Node, b: Rewriter) -> Results:
    """A Conv in groups, which onnx2tf takes only in 2D, is given a height of 1, or done group by group."""
    x, weights, bias, groups = *node.inputs[:2], node.input(2), node["group"]
    if groups == 1 or weights.rank == 4 or (weights.rank == 3 and weights.size(1) == 1):
        return None
    if weights.rank == 3:
        sizes = {name: node[name] and [1, *node[name]] for name in ("dilations", "kernel_shape", "strides")}
        pads = node["pads"] and [0, node["pads"][0], 0, node["pads"][1]]
        x, weights = (b.op("Unsqueeze", each, axes=[2]) for each in (x, weights))
        return b.op("Squeeze", b.like(node, x, weights, bias, pads=pads, **sizes), axes=[2])
    fed, made = weights.size(1), weights.size(0) // groups
    parts = []
    for index in range(groups):
        own = (each and b.slice(each, 0, index * made, (index + 1) * made) for each in (weights, bias))
        parts.append(b.like(node, b.slice(x, 1, index * fed, (index + 1) * fed), *own, group=1))
    return b.concat(parts, 1)


REWRITES = [empty_guard, grouped_conv, unpadded_pool]
