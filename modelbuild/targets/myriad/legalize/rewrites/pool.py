"""Pooling that the tools get wrong is given explicit padding, or done tap by tap.

1. Dilations are ignored by the compiler: the taps are strided slices, one axis at a time.
2. When rounding up, the tools keep a window that starts in the padding, and count the overhang.
"""

import functools

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.graph.float16 import LARGEST
from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.window import Window


@rule("AveragePool", "MaxPool")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    if any(map(b.is_read, node.outputs[1:])):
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
    return b.mul(x, functools.reduce(np.multiply.outer, shares))


def _taps(b: Emitter, x: gs.Tensor, axis: int, window: Window, is_max: bool) -> gs.Tensor:
    """The maximum over the window, or the mean in which padding counts."""
    padded = b.pad(x, {axis: (window.before, window.overhang)}, -LARGEST if is_max else 0)
    taps = [b.slice(padded, axis, row[0], row[-1] + 1, window.stride) for row in window.taps + window.before]
    combined = functools.reduce(functools.partial(b.op, "Max" if is_max else "Add"), taps)
    return combined if is_max else b.div(combined, window.kernel)


def _counted(window: Window, counts_padding: bool | None) -> np.ndarray:
    """For each output, how many taps its mean is over."""
    first, end = (-window.before, window.size + window.after) if counts_padding else (0, window.size)
    return ((window.taps >= first) & (window.taps < end)).sum(axis=0)
