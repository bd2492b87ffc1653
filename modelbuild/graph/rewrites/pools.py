"""Pools that few targets have."""

from __future__ import annotations

import functools
import math

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node
from modelbuild.graph.opsets.rules.pools import lp_pool_by_conv
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.window import Window


@rewrite("LpPool", any_shape=True)
def lp_pool(node: Node, b: Rewriter) -> Results:
    """LpPool becomes a depthwise Conv between two powers."""
    return lp_pool_by_conv(node, b)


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
