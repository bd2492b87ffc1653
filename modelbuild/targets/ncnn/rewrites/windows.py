"""Convolutions, pools and resizes."""

from __future__ import annotations

import functools

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node
from modelbuild.graph.opsets.resample import resample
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
    shares = functools.reduce(np.multiply.outer, [w.kernel / _counted(w, counts_padding) for w in windows])
    return x if is_max or (shares == 1).all() else x * shares


def _counted(window: Window, counts_padding: int) -> np.ndarray:
    """For each output, how many taps its mean is over."""
    first, end = (-window.before, window.size + window.after) if counts_padding else (0, window.size)
    return ((window.taps >= first) & (window.taps < end)).sum(axis=0)


@rewrite("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node, b: Rewriter) -> Results:
    """A global pool of anything but one image becomes a reduction."""
    x = node.inputs[0]
    op = "ReduceMax" if node.op == "GlobalMaxPool" else "ReduceMean"
    return None if x.rank == 4 and x.shape[0] == 1 else b.op(op, x, axes=[*range(2, x.rank)])


@rewrite("Resize")
def other_resize(node: Node, b: Rewriter) -> Results:
    """A Resize that ncnn's Interp lacks becomes a constant matrix or a Gather for each axis."""
    x, shape = node.inputs[0], node.outputs[0].shape
    mode, coordinates = node["mode"], node["coordinate_transformation_mode"]
    if x.shape == shape and coordinates != "tf_crop_and_resize" and not _scales(node):
        return x
    if x.rank != 4 or x.shape[:2] != shape[:2] or min(shape[2:] + x.shape[2:]) < 2:
        return resample(node, b)
    ratios = np.divide(shape, x.shape)
    is_exact = not _scales(node) or (ratios == _scales(node)).all()
    if mode == "nearest":
        is_whole = not (ratios % 1).any()
        rounding = node["nearest_mode"]
        is_native = (coordinates, rounding) == ("asymmetric", "floor") or (
            is_whole and coordinates.endswith("half_pixel") and rounding.startswith("round")
        )
        settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    else:
        is_native = coordinates in ("align_corners", "half_pixel", "pytorch_half_pixel")
        if mode == "cubic":
            is_native &= (
                node["cubic_coeff_a"] == -0.75 and not node["exclude_outside"] and min(x.shape[2:]) >= 4
            )
        settings = {
            "coordinate_transformation_mode": coordinates.removeprefix("pytorch_"),
            "nearest_mode": "floor",
        }
    if not (is_native and is_exact):
        return resample(node, b)
    attributes = {"mode": mode, **settings}
    is_same = node.attrs == attributes and not node.input(1) and not node.input(2)
    return None if is_same else b.add("Resize", node.opset, [x, None, None, shape], attributes)


def _scales(node: Node) -> list[float]:
    return node.inputs[2].required("scales").tolist() if node.input(2) else []
