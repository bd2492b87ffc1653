"""QuantizeLinear and DequantizeLinear become the float arithmetic that they stand for."""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import operand


@rule("DequantizeLinear", "QuantizeLinear")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, scale = node.inputs[:2]
    zero = operand(node, 2)
    offset = 0 if zero is None else b.cast(zero, scale.dtype)
    if node.op == "DequantizeLinear":
        return b.mul(b.sub(b.cast(x, scale.dtype), offset), scale)
    limits = np.iinfo(node.outputs[0].dtype)
    levels = b.op("Clip", b.add(b.op("Round", b.div(x, scale)), offset), limits.min, limits.max)
    return b.cast(levels, node.outputs[0].dtype)
