"""A 3D convolution is given a bias, and its groups are written as one kernel with zeros between them."""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import operand, value


@rule("Conv")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, weights, bias = node.inputs[0], value(node.inputs[1]), operand(node, 2)
    groups = node.attrs.get("group", 1)
    if len(x.shape) != 5 or weights is None or (bias is not None and groups == 1):
        return None
    blocks = weights.reshape(groups, -1, *weights.shape[1:])
    dense = np.einsum("goi...,gh->gohi...", blocks, np.eye(groups, dtype=weights.dtype))
    dense = dense.reshape(len(weights), -1, *weights.shape[2:])
    return b.like(node, x, dense, np.zeros(len(weights)) if bias is None else bias, group=1)
