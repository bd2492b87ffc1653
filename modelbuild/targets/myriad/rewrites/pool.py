"""Pooling."""

from __future__ import annotations

import functools

from modelbuild.api.lazy import np
from modelbuild.graph.float16 import LARGEST
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.window import Window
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
    shares = [window.kernel / _counted(window, counts_padding) for window in windows]
    factors = functools.reduce(np.multiply.outer, shares)
    return mean if (factors == 1).all() else mean * factors


def _counted(window: Window, counts_padding: bool | None) -> np.ndarray:
    """For each output, how many taps its mean is over."""
    first, end = (-window.before, window.size + window.after) if counts_padding else (0, window.size)
    return ((window.taps >= first) & (window.taps < end)).sum(axis=0)


@rewrite("MaxPool")
def pool(node: Node, b: Rewriter) -> Results:
    """Max pooling that the tools get wrong is given explicit padding, or done tap by tap.

    1. Dilations are ignored by the compiler: the taps are strided slices, one axis at a time.
    2. When rounding up, the tools keep a window that starts in the padding, and in 3D refuse any overhang.
    """
    if any(output.is_read for output in node.outputs[1:]):
        return None
    x, windows = node.inputs[0], Window.all_of(node, node.attrs["kernel_shape"])
    if any(window.dilation > 1 for window in windows):
        for axis, window in enumerate(windows, 2):
            x = _largest_tap(b, x, axis, window)
        return x
    if any(w.count != w.nominal_count or (len(windows) == 3 and w.overhang > w.after) for w in windows):
        pads = [window.before for window in windows] + [window.overhang for window in windows]
        return b.like(node, x, **NO_PADDING | {"pads": pads})
    return b.like(node, x) if len(node.outputs) > 1 else None


def _largest_tap(b: Rewriter, x: Tensor, axis: int, window: Window) -> Tensor:
    padded = b.pad(x, {axis: (window.before, window.overhang)}, -LARGEST)
    taps = [b.slice(padded, axis, row[0], row[-1] + 1, window.stride) for row in window.taps + window.before]
    return functools.reduce(functools.partial(b.op, "Max"), taps)
