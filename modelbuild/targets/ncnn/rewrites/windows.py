"""Convolutions and pools."""

from __future__ import annotations

import functools

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.window import Window
from modelbuild.targets.ncnn.rewrites import indexing

LOWEST = -3.4e38


@rewrite("Conv")
def explicit_conv(node: Node, b: Rewriter) -> Results:
    """A convolution is given all its attributes, and uneven padding becomes a Pad."""
    kernel = node.inputs[1].shape[2:]
    windows = Window.all_of(node, kernel)
    x, pads = node.inputs[0], [window.before for window in windows]
    if any(window.before != window.after for window in windows):
        x = b.pad(x, {axis: (window.before, window.after) for axis, window in enumerate(windows, 2)})
        pads = [0] * len(kernel)
    attributes = _geometry(windows, pads) | {
        "dilations": [w.dilation for w in windows],
        "group": node["group"],
    }
    return None if node.attrs == attributes else b.op("Conv", x, *node.inputs[1:], **attributes)


def _geometry(windows: list[Window], pads: list[int]) -> dict[str, object]:
    return {
        "kernel_shape": [w.kernel for w in windows],
        "strides": [w.stride for w in windows],
        "pads": pads * 2,
    }


@rewrite("AveragePool", "MaxPool")
def explicit_pool(node: Node, b: Rewriter) -> Results:
    """A pool with uneven padding gets a Pad before it, and a dilated one is done tap by tap."""
    if node.needs(1):
        return None
    x, windows, is_max = node.inputs[0], Window.all_of(node, node["kernel_shape"]), node.op == "MaxPool"
    counts_padding = node.attrs.get("count_include_pad", 0)
    is_dilated = any(window.dilation > 1 for window in windows)
    if not is_dilated and all(
        w.overhang <= w.before == w.after <= w.kernel // 2 and not w.ceil for w in windows
    ):
        attributes = _geometry(windows, [window.before for window in windows]) | {"ceil_mode": 0}
        attributes |= {"dilations": [1] * len(windows)} if is_max else {"count_include_pad": counts_padding}
        is_same = all(node.attrs.get(key) == value for key, value in attributes.items())
        return None if is_same and len(node.outputs) == 1 else b.add(node.op, node.opset, [x], attributes)
    widths = {axis: (window.before, window.overhang) for axis, window in enumerate(windows, 2)}
    x = b.pad(x, widths, LOWEST if is_max else 0)
    if is_dilated:
        for axis, window in enumerate(windows, 2):
            taps = [indexing.picked(b, x, axis, row) for row in window.taps + window.before]
            x = functools.reduce(functools.partial(b.op, "Max" if is_max else "Add"), taps)
            x = x if is_max else x / window.kernel
    else:
        x = b.op(node.op, x, **_geometry(windows, [0] * len(windows)))
    for axis, window in enumerate(windows, 2):
        x = b.slice(x, axis, 0, window.count)
    shares = functools.reduce(np.multiply.outer, [w.kernel / w.counted(counts_padding) for w in windows])
    return x if is_max or (shares == 1).all() else x * shares


@rewrite("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node, b: Rewriter) -> Results:
    """A global pool of anything but one image becomes a reduction."""
    x = node.inputs[0]
    op = "ReduceMax" if node.op == "GlobalMaxPool" else "ReduceMean"
    return None if x.rank == 4 and x.shape[0] == 1 else b.op(op, x, axes=[*range(2, x.rank)])
