"""Arithmetic in float64 is done in float32."""

import numpy as np
import onnx
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule


@rule()
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    if node.op == "Cast" and node.attrs["to"] == onnx.TensorProto.DOUBLE:
        return b.cast(node.inputs[0], np.float32)
    doubles = [isinstance(tensor, gs.Constant) and tensor.dtype == np.float64 for tensor in node.inputs]
    if not any(doubles) or any(isinstance(x, gs.Variable) and x.dtype == np.float64 for x in node.inputs):
        return None
    inputs = [
        x.values.astype(np.float32) if double else x for x, double in zip(node.inputs, doubles, strict=True)
    ]
    return b.multi(node.op, len(node.outputs), *inputs, **node.attrs)
