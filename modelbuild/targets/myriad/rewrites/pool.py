"""Pooling."""

from __future__ import annotations

import functools

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.window import Window, covering_pads
from modelbuild.targets.myriad.rewrites.pad import UNFUSED_ZERO

NO_PADDING = {"pads": None, "auto_pad": None, "ceil_mode": None}


@rewrite("AveragePool")
def average_pool(node: Node, b: Rewriter) -> Results:
    """An average pool's padding becomes a Pad, and a factor corrects what each mean is divided by.

    A hardware stage always counts the padding, and does not store which sides have any. A shave stage
    counts it only if there is some above or on the left. One form keeps its padding, since it has only one
    reading and Intel tests it: stride 1, with half of an odd kernel on every side.
    """
    x, windows = node.inputs[0], Window.all_of(node, node.attrs["kernel_shape"])
    counts_padding = node.attrs.get("count_include_pad")
    if not any(w.before or w.after or w.overhang for w in windows):
        return None if all(w.count == w.nominal_count for w in windows) else b.like(node, x, **NO_PADDING)
    if len(windows) < 3 and all(w.stride == 1 and w.before == w.after == (w.kernel - 1) / 2 for w in windows):
        if counts_padding:
            return None
        mean = b.like(node, x, count_include_pad=1)
    else:
        x = b.pad(x, {axis: (w.before, w.overhang) for axis, w in enumerate(windows, 2)}, UNFUSED_ZERO)
        mean = b.like(node, x, count_include_pad=1, **NO_PADDING)
    shares = [window.kernel / window.counted(counts_padding) for window in windows]
    factors = functools.reduce(np.multiply.outer, shares)
    return mean if (factors == 1).all() else mean * factors


@rewrite("MaxPool")
def pool(node: Node, b: Rewriter) -> Results:
    """A rounded-up max pool is given explicit padding.

    The tools keep a window that starts in the padding, and in 3D refuse any overhang.
    """
    if any(output.is_read for output in node.outputs[1:]):
        return None
    x, windows = node.inputs[0], Window.all_of(node, node.attrs["kernel_shape"])
    if any(w.count != w.nominal_count or (len(windows) == 3 and w.overhang > w.after) for w in windows):
        return b.like(node, x, **NO_PADDING | {"pads": covering_pads(windows)})
    return b.like(node, x) if len(node.outputs) > 1 else None
