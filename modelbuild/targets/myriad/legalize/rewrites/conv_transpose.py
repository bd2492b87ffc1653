"""A transposed convolution is given its kernel's shape and explicit pads, and is done in 2D.

In 1D it gets a height of 1. In 3D, or with computed weights, zeros are put between the inputs
for a plain Conv.
"""

import math

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import value
from modelbuild.targets.myriad.legalize.window import halves


@rule("ConvTranspose")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, weights, shape = node.inputs[0], node.inputs[1], node.outputs[0].shape
    count = len(shape) - 2
    is_constant = all(value(tensor) is not None for tensor in node.inputs[1:] if tensor.name)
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


def _explicit(node: gs.Node) -> dict[str, list[int]]:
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


def _by_zeros(b: Emitter, node: gs.Node, attrs: dict[str, list[int]]) -> gs.Tensor:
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
