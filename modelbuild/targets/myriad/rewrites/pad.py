"""Padding."""

from __future__ import annotations

import math

from modelbuild.api.lazy import np
from modelbuild.graph.float16 import LARGEST
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

UNFUSED_ZERO = 2.0**-24
"""A Pad with this value is not merged into the next layer. It is the least that an FP16 IR tells from 0."""


@rewrite("Pad")
def pad(node: Node, b: Rewriter) -> Results:
    """A Pad that the compiler lacks becomes Slice, Concat and Gather.

    It has only non-negative pads of a float tensor of rank 3 or 4, off the batch axis, with a finite
    constant. An infinite one is a mask, and becomes the largest FP16 number.
    """
    x, pads, given = node.inputs[0], node.inputs[1].value, node.input(2)
    if pads is None:
        return None
    widths = pads.reshape(2, -1).T
    mode, fill = node.attrs.get("mode", "constant"), 0 if given is None else given.scalar
    if fill is not None and x.kind == "f" and abs(fill) > LARGEST:
        return b.like(node, x, widths.T.ravel(), math.copysign(LARGEST, fill))
    if (widths < 0).any():
        for axis, (before, after) in enumerate(np.minimum(widths, 0)):
            x = b.slice(x, axis, -before, x.shape[axis] + after)
        return b.like(node, x, np.maximum(widths, 0).T.ravel(), *node.inputs[2:3])
    has_layout = len(x.shape) == 3 or (len(x.shape) == 4 and not widths[0].any())
    if has_layout and x.kind == "f" and fill is not None:
        return None
    for axis in map(int, np.flatnonzero(widths.any(axis=1))):
        if mode == "constant":
            filler = b.tensor(np.zeros((), x.dtype)) if given is None else given
            sides = [
                b.expand(filler, [*x.shape[:axis], width, *x.shape[axis + 1 :]]) for width in widths[axis]
            ]
            x = b.concat([sides[0], x, sides[1]], axis)
        else:
            x = b.gather(x, np.pad(np.arange(x.shape[axis]), widths[axis], mode), axis)
    return x


@rewrite("AveragePool", "Conv", "ConvTranspose", "MaxPool")
def separate_pad(node: Node, b: Rewriter) -> Results:
    """A zero Pad that the compiler would wrongly merge into the next layer pads with 6e-8 instead.

    It adds the Pad to the layer's own padding, which in a pool is not zeros, and which `auto_pad` overrides.
    It also forgets a Pad of the channels. Left alone, since merging is right: the height and width before
    a convolution, or before a max pool of values that are not negative.
    """
    earlier = node.inputs[0].producer("Pad")
    if not earlier or earlier["mode"] != "constant" or earlier.inputs[1].value is None:
        return None
    if (fill := earlier.input(2)) and fill.scalar != 0:
        return None
    x, pads = earlier.inputs[:2]
    widths = pads.value.reshape(2, -1)
    if x.kind != "f" or any(output.is_read for output in node.outputs[1:]):
        return None
    if not widths[:, :2].any() and node["auto_pad"] == "NOTSET" and _can_merge(node, x, widths[:, 2:]):
        return None
    return b.like(node, b.like(earlier, x, pads, UNFUSED_ZERO), *node.inputs[1:])


def _can_merge(node: Node, x: Tensor, widths: np.ndarray) -> bool:
    if node.op != "MaxPool":
        return node.op == "Conv"
    is_plain = not node["ceil_mode"] and not any(node.attrs.get("pads", ()))
    return is_plain and bool(x.producer("Relu")) and (widths < node["kernel_shape"]).all()
