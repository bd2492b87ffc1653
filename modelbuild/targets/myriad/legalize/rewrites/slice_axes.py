"""A Slice's default axes are written out: the compiler takes them to be all axes."""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import operand


@rule("Slice")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    if operand(node, 3) is not None:
        return None
    starts = node.inputs[1]
    return b.like(node, *node.inputs[:3], np.arange(starts.shape[0], dtype=starts.dtype), *node.inputs[4:])
