"""Pooling."""

from __future__ import annotations

import functools

from modelbuild.api.lazy import np
from modelbuild.graph.float16 import LARGEST
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.window import Window


@rewrite("AveragePool", "MaxPool")
def pool(node: Node, b: Rewriter) -> Results:
    """Pooling that the tools get wrong is given explicit padding, or done tap by tap.

    1. Dilations are ignored by the compiler: the taps are strided slices, one axis at a time.
    2. When rounding up, the tools keep a window that starts in the padding, and count the overhang.
    """
    if any(output.is_read for output in node.outputs[1:]):
        return None
    x, windows = node.inputs[0], Window.all_of(node, node.attrs["kernel_shape"])
    counts_padding = node.attrs.get("count_include_pad")
    if any(window.dilation > 1 for window in windows):
        for axis, window in enumerate(windows, 2):
            x = _taps(b, x, axis, window, is_max=node.op == "MaxPool")
    elif any(w.count != w.nominal_count or (counts_padding and w.overhang > w.after) for w in windows):
        pads = [window.before for window in windows] + [window.overhang for window in windows]
        averaging = {"count_include_pad": 1} if node.op == "AveragePool" else {}
        x = b.like(node, x, pads=pads, ceil_mode=None, auto_pad=None, **averaging)
    else:
        return b.like(node, x) if len(node.outputs) > 1 else None
    if node.op == "MaxPool":
        return x
    shares = [window.kernel / _counted(window, counts_padding) for window in windows]
    return x * functools.reduce(np.multiply.outer, shares)


def _taps(b: Rewriter, x: Tensor, axis: int, window: Window, is_max: bool) -> Tensor:
    """The maximum over the window, or the mean in which padding counts."""
    padded = b.pad(x, {axis: (window.before, window.overhang)}, -LARGEST if is_max else 0)
    taps = [b.slice(padded, axis, row[0], row[-1] + 1, window.stride) for row in window.taps + window.before]
    combined = functools.reduce(functools.partial(b.op, "Max" if is_max else "Add"), taps)
    return combined if is_max else combined / window.kernel


def _counted(window: Window, counts_padding: bool | None) -> np.ndarray:
    """For each output, how many taps its mean is over."""
    first, end = (-window.before, window.size + window.after) if counts_padding else (0, window.size)
    return ((window.taps >= first) & (window.taps < end)).sum(axis=0)
