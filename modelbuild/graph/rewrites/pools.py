"""Pools that few targets have, and padding that some get wrong."""

from __future__ import annotations

import functools
import math

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node
from modelbuild.graph.opsets.rules.pools import average_by_conv, lp_pool_by_conv, trimmed
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.window import Window, covering_pads


@rewrite("LpPool", any_shape=True)
def lp_pool(node: Node, b: Rewriter) -> Results:
    """LpPool becomes a depthwise Conv between two powers."""
    return lp_pool_by_conv(node, b)


@rewrite("AveragePool:irregular")
def average_as_conv(node: Node, b: Rewriter) -> Results:
    """A padded or rounded-up AveragePool becomes a depthwise Conv, over the number of taps.

    Left alone: in 2D, half of an odd kernel on every side, counted in the mean.
    """
    windows = Window.all_of(node, node["kernel_shape"])
    if not any(w.before or w.after or w.overhang for w in windows):
        return b.like(node, node.inputs[0], ceil_mode=None) if node["ceil_mode"] else None
    is_centred = all(w.before == w.after == (w.kernel - 1) / 2 and not w.ceil for w in windows)
    is_plain = is_centred and len(windows) == 2 and node["count_include_pad"]
    return None if is_plain else average_by_conv(node, b)


@rewrite("AveragePool:overcounted", "MaxPool:overcounted")
def trimmed_pool(node: Node, b: Rewriter) -> Results:
    """A rounded-up pool loses what lies past its last window, which ONNX's shapes count as one more."""
    if all(w.count == w.nominal_count for w in Window.all_of(node, node["kernel_shape"])):
        return None
    x, pads = trimmed(node, b)
    return None if node.needs(1) else b.like(node, x, pads=pads, auto_pad=None)


@rewrite("AveragePool:1d", "Conv:1d", "MaxPool:1d")
def with_height(node: Node, b: Rewriter) -> Results:
    """A pool or a Conv over one axis is done on an image of one row."""
    x = node.inputs[0]
    if x.rank != 3 or node.needs(1):
        return None
    attrs: dict[str, list[int]] = {
        key: [1, *node.attrs[key]] for key in ("dilations", "kernel_shape", "strides") if key in node.attrs
    }
    if pads := node.attrs.get("pads"):
        attrs["pads"] = [0, pads[0], 0, pads[1]]
    rows = (b.reshape(each, [*each.shape[:2], 1, -1]) for each in node.inputs[:2])
    y = b.like(node, *rows, *node.inputs[2:], **attrs)
    return b.reshape(y, [*y.shape[:2], -1])


@rewrite("Conv:implicit", "MaxPool:implicit")
def explicit_pads(node: Node, b: Rewriter) -> Results:
    """`auto_pad` and `ceil_mode` become the pads that they stand for."""
    if node.needs(1) or (node["auto_pad"] == "NOTSET" and not node.attrs.get("ceil_mode")):
        return None
    windows = Window.all_of(node, node["kernel_shape"] or node.inputs[1].shape[2:])
    return b.like(node, *node.inputs, pads=covering_pads(windows), auto_pad=None, ceil_mode=None)


@rewrite("MaxPool:3d", "MaxPool:dilated")
def largest_tap(node: Node, b: Rewriter) -> Results:
    """A dilated or 3D MaxPool becomes the largest of strided slices, one axis at a time."""
    x, windows = node.inputs[0], Window.all_of(node, node["kernel_shape"])
    is_form = {"MaxPool:3d": len(windows) == 3, "MaxPool:dilated": any(w.dilation > 1 for w in windows)}
    if node.needs(1) or not any(is_form.get(form) for form in b.lacks):
        return None
    lowest = float((np.finfo if x.kind == "f" else np.iinfo)(x.dtype).min)
    for axis, window in enumerate(windows, 2):
        x = b.pad(x, {axis: (window.before, window.overhang)}, lowest)
        taps = [b.slice(x, axis, row[0], row[-1] + 1, window.stride) for row in window.taps + window.before]
        x = functools.reduce(functools.partial(b.op, "Max"), taps)
    return x


@rewrite("MaxPool:indices")
def pool_indices(node: Node, b: Rewriter) -> Results:
    """The indices of a MaxPool become an ArgMax over each window's gathered elements."""
    if not node.needs(1):
        return None
    x, shape = node.inputs[0], node.outputs[0].shape
    planes, sizes = math.prod(x.shape[:2]), x.shape[2:]
    windows = Window.all_of(node, node["kernel_shape"])
    # [tap, output] for each axis. A tap in the padding repeats the first one that is not.
    places: list[np.ndarray] = []
    for window in windows:
        inside = (window.taps >= 0) & (window.taps < window.size)
        first = np.take_along_axis(window.taps, inside.argmax(0)[None], 0)
        taps = np.where(inside, window.taps, first)
        places = [np.kron(old, np.ones_like(taps)) for old in places] + [
            np.kron(np.ones_like(places[0]), taps) if places else taps
        ]
    read = np.ravel_multi_index(places, sizes)
    named = np.ravel_multi_index(places, sizes, order="F" if node["storage_order"] else "C")
    width, count = read.shape
    candidates = b.reshape(b.gather(b.reshape(x, [planes, -1]), read.T.ravel(), 1), [planes, count, width])
    best = b.op("ArgMax", candidates, axis=2, keepdims=0) + np.arange(count) * width
    indices = b.op("Gather", named.T.ravel(), best) + np.arange(planes)[:, None] * math.prod(sizes)
    return b.like(node, x, storage_order=None), b.reshape(indices, shape)


@rewrite("MaxUnpool", any_shape=True)
def unpool(node: Node, b: Rewriter) -> Results:
    """MaxUnpool becomes a scatter into zeros."""
    x, indices, given = node.inputs[0], node.inputs[1], node.input(2)
    shape = given.required("output_shape").tolist() if given else [*map(node.outputs[0].size, range(x.rank))]
    zeros = np.zeros((math.prod(shape), 1), x.elem_type)
    column = functools.partial(b.reshape, shape=[-1, 1])
    return b.reshape(b.op("ScatterND", zeros, column(indices), column(x)), shape)
