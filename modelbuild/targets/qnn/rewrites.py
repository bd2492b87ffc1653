"""The rewrites that only QNN needs."""

from __future__ import annotations

import math

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.window import Window


@rewrite("Conv")
def widened_kernel(node: Node, b: Rewriter) -> Results:
    """A kernel of 9 with a stride of 2, as in MixNet, gains a zero at each end. QNN gets it wrong as is."""
    x, weights = node.inputs[0], node.inputs[1].value
    if weights is None:
        return None
    windows = Window.all_of(node, weights.shape[2:])
    extra = [int((each.kernel, each.stride, each.dilation) == (9, 2, 1)) for each in windows]
    if not any(extra):
        return None
    wider = np.pad(weights, [(count, count) for count in (0, 0, *extra)])
    pads = np.add([each.before for each in windows] + [each.after for each in windows], extra * 2).tolist()
    return b.like(node, x, wider, *node.inputs[2:], pads=pads, auto_pad=None, kernel_shape=None)


@rewrite("Conv")
def second_channel(node: Node, b: Rewriter) -> Results:
    """A Conv of one channel to one, with a stride above 2, gains a second output. QNN gets it wrong as is."""
    x, weights = node.inputs[:2]
    if [*weights.shape[:2]] != [1, 1] or max(node["strides"] or [1]) <= 2:
        return None
    return b.slice(b.like(node, x, *(b.concat([each, each], 0) for each in node.inputs[1:] if each)), 1, 0, 1)


@rewrite("Erf")
def erf_by_tanh(node: Node, b: Rewriter) -> Results:
    """Erf becomes the Tanh of a cubic, within 4e-4. QNN has Erf only inside its coarse GELU."""
    x, slope = node.inputs[0], 2 / math.sqrt(math.pi)
    return b.op("Tanh", (x * x * (2 * 0.044715 * slope) + slope) * x)
