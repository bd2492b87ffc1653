"""A convolution with computed weights becomes a MatMul on patches; a computed bias is added after it."""

import math

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import operand, value
from modelbuild.targets.myriad.legalize.window import Window


@rule("Conv")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, weights, bias = node.inputs[0], node.inputs[1], operand(node, 2)
    shape = node.outputs[0].shape
    if value(weights) is None:
        y = b.reshape(_by_patches(b, node), shape)
    elif bias is not None and value(bias) is None:
        y = b.like(node, x, weights)
    else:
        return None
    return y if bias is None else b.add(y, b.reshape(bias, [-1] + [1] * (len(shape) - 2)))


def _by_patches(b: Emitter, node: gs.Node) -> gs.Tensor:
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
