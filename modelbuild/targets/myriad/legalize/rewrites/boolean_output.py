"""A bool output is made by a float comparison: the blob holds it as FP16, which nothing else can write."""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import kind


@rule()
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    if len(node.outputs) > 1 or not b.is_output(node.outputs[0]) or kind(node.outputs[0]) != "b":
        return None
    if node.op in ("Equal", "Greater", "Less") and kind(node.inputs[0]) == "f":
        return None
    return b.op("Greater", b.cast(b.like(node, *node.inputs), np.float32), 0.5)
