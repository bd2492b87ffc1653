"""A constant index that counts from the end is counted from the start: the tools read it as out of range."""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import value


@rule("Gather", "GatherElements", "GatherND")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, indices = node.inputs[0], value(node.inputs[1])
    if indices is None or not (indices < 0).any():
        return None
    if node.op == "GatherND":
        sizes = x.shape[node.attrs.get("batch_dims", 0) :][: indices.shape[-1]]
    else:
        sizes = x.shape[node.attrs.get("axis", 0)]
    return b.like(node, x, np.asarray(indices % sizes, np.int64))
