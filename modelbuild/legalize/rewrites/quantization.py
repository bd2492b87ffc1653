"""QuantizeLinear and DequantizeLinear become the float arithmetic that they stand for."""

import math

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.legalize.emitter import Emitter
from modelbuild.legalize.rule import Replacement, rule
from modelbuild.legalize.tensors import kind, operand


@rule("DequantizeLinear", "QuantizeLinear", any_opset=True)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, scale = node.inputs[:2]
    integers = x if node.op == "DequantizeLinear" else node.outputs[0]
    if kind(integers) not in "iu" or node.attrs.get("block_size"):
        return None
    shape = [1] * len(x.shape)
    if math.prod(scale.shape) > 1:
        shape[node.attrs.get("axis", 1)] = -1
    zero = operand(node, 2)
    offset = 0 if zero is None else b.reshape(b.cast(zero, scale.dtype), shape)
    scale = b.reshape(scale, shape)
    if node.op == "DequantizeLinear":
        return b.mul(b.sub(b.cast(x, scale.dtype), offset), scale)
    limits = np.iinfo(integers.dtype)
    levels = b.op("Clip", b.add(b.op("Round", b.div(x, scale)), offset), limits.min, limits.max)
    return b.cast(levels, integers.dtype)
