"""Forms of convolution that some targets lack."""

from __future__ import annotations

import math

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.window import Window, halves


@rewrite("Conv:computed")
def conv_computed(node: Node, b: Rewriter) -> Results:
    """A convolution with computed weights becomes a MatMul on patches; a computed bias is added after it."""
    x, weights, bias = node.inputs[0], node.inputs[1], node.input(2)
    shape = node.outputs[0].shape
    if weights.value is None:
        y = b.reshape(_by_patches(b, node), shape)
    elif bias is not None and bias.value is None:
        y = b.like(node, x, weights)
    else:
        return None
    return y if bias is None else y + b.reshape(bias, [-1] + [1] * (len(shape) - 2))


def _by_patches(b: Rewriter, node: Node) -> Tensor:
    x, weights = node.inputs[:2]
    windows, groups = Window.all_of(node, weights.shape[2:]), node.attrs.get("group", 1)
    x = b.pad(x, {axis: (window.before, window.overhang) for axis, window in enumerate(windows, 2)})
    positions = np.zeros((1, 1), np.int64)
    for size, window in zip(x.shape[2:], windows, strict=True):
        positions = positions[:, None, :, None] * size + (window.taps + window.before)[None, :, None, :]
        positions = positions.reshape(-1, math.prod(positions.shape[2:]))
    patches = b.gather(b.reshape(x, [*x.shape[:2], -1]), positions.ravel(), 2)
    patches = b.reshape(patches, [x.shape[0], groups, -1, positions.shape[1]])
    return b.op("MatMul", b.reshape(weights, [1, groups, -1, patches.shape[2]]), patches)


@rewrite("Conv:multiplier")
def conv_multiplier(node: Node, b: Rewriter) -> Results:
    """A depthwise convolution with several outputs a channel repeats its channels, to have one each.

    The Myriad compiler would otherwise make a stage of every group.
    """
    x, weights = node.inputs[:2]
    groups, outputs = node.attrs.get("group", 1), weights.shape[0]
    if not 2 < groups == x.shape[1] < outputs or len(x.shape) > 4 or weights.value is None:
        return None
    repeated = b.gather(x, np.arange(groups).repeat(outputs // groups), 1)
    return b.like(node, repeated, *node.inputs[1:], group=outputs)


@rewrite("ConvTranspose:irregular")
def conv_transpose(node: Node, b: Rewriter) -> Results:
    """A transposed convolution is given its kernel's shape and explicit pads, and is done in 2D.

    In 1D it gets a height of 1. In 3D, or with computed weights, zeros are put between the inputs
    for a plain Conv.
    """
    x, weights, shape = node.inputs[0], node.inputs[1], node.outputs[0].shape
    count = len(shape) - 2
    is_constant = all(tensor.value is not None for tensor in node.inputs[1:] if tensor.name)
    is_explicit = node.attrs.get("auto_pad", "NOTSET") == "NOTSET" and "output_shape" not in node.attrs
    if count == 2 and is_constant and is_explicit and "kernel_shape" in node.attrs:
        return None
    attrs = _explicit(node)
    if count > 2 or not is_constant:
        return _by_zeros(b, node, attrs)
    if count == 1:
        x, weights = (b.reshape(tensor, [*tensor.shape[:2], 1, -1]) for tensor in (x, weights))
        before, after = attrs.pop("pads")
        attrs = {key: [int(key != "output_padding"), *item] for key, item in attrs.items()}
        attrs["pads"] = [0, before, 0, after]
    y = b.op("ConvTranspose", x, weights, *node.inputs[2:], group=node.attrs.get("group", 1), **attrs)
    return b.reshape(y, shape)


@rewrite("ConvTranspose:extended")
def extended_transpose(node: Node, b: Rewriter) -> Results:
    """A transposed convolution whose output ends past its last tap becomes a Conv on spread-out inputs."""
    attrs = _explicit(node)
    after = attrs["pads"][len(attrs["strides"]) :]
    return _by_zeros(b, node, attrs) if np.greater(attrs["output_padding"], after).any() else None


@rewrite("ConvTranspose:dilated")
def dilated_transpose(node: Node, b: Rewriter) -> Results:
    """A dilated transposed convolution becomes a Conv on spread-out inputs."""
    attrs = _explicit(node)
    return _by_zeros(b, node, attrs) if max(attrs["dilations"]) > 1 else None


@rewrite("ConvTranspose:uneven")
def cropped_transpose(node: Node, b: Rewriter) -> Results:
    """A transposed convolution with uneven pads, as Keras' `same` has, is given even ones and cropped."""
    attrs = _explicit(node)
    before, after = np.reshape(attrs["pads"], (2, -1))
    if (before == after).all():
        return None
    even = np.minimum(before, after)
    y = b.op("ConvTranspose", *node.inputs, group=node["group"], **attrs | {"pads": even.tolist() * 2})
    for axis, start in enumerate(before - even, 2):
        y = b.slice(y, axis, start, start + node.outputs[0].shape[axis])
    return y


def _explicit(node: Node) -> dict[str, list[int]]:
    sizes, kernel = node.inputs[0].shape[2:], list(node.inputs[1].shape[2:])
    count = len(kernel)
    strides, dilations = (node.attrs.get(key, [1] * count) for key in ("strides", "dilations"))
    extra = list(node.attrs.get("output_padding", [0] * count))
    pads = list(node.attrs.get("pads", [0] * 2 * count))
    automatic = node.attrs.get("auto_pad", "NOTSET")
    if automatic.startswith("SAME") or "output_shape" in node.attrs:
        for axis, wanted in enumerate(node.outputs[0].shape[2:]):
            full = (sizes[axis] - 1) * strides[axis] + (kernel[axis] - 1) * dilations[axis] + 1 + extra[axis]
            pads[axis], pads[count + axis] = halves(max(full - wanted, 0), automatic)
            extra[axis] += max(wanted - full, 0)
    return {
        "kernel_shape": kernel,
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
        "output_padding": extra,
    }


def _by_zeros(b: Rewriter, node: Node, attrs: dict[str, list[int]]) -> Tensor:
    x, weights = node.inputs[:2]
    kernel, groups = attrs["kernel_shape"], node.attrs.get("group", 1)
    for index, (stride, dilation) in enumerate(zip(attrs["strides"], attrs["dilations"], strict=True)):
        axis, size = index + 2, x.shape[index + 2]
        # Each position reads its input, or else a zero that is added at the end.
        length = node.outputs[0].shape[axis] + (kernel[index] - 1) * dilation
        spread = np.arange(length) + attrs["pads"][index] - (kernel[index] - 1) * dilation
        is_input = (spread % stride == 0) & (spread >= 0) & (spread < size * stride)
        x = b.gather(b.pad(x, {axis: (0, 1)}), np.where(is_input, spread // stride, size), axis)
    taps = math.prod(kernel)
    swapped = b.transpose(b.reshape(weights, [groups, -1, weights.shape[1], taps]), [0, 2, 1, 3])
    flipped = b.reshape(b.gather(swapped, range(taps)[::-1], 3), [-1, swapped.shape[2], *kernel])
    return b.op(
        "Conv", x, flipped, *node.inputs[2:], group=groups, dilations=attrs["dilations"], kernel_shape=kernel
    )
