"""IsNaN becomes x != x, and IsInf a comparison with the largest FP16 number."""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.graph.float16 import LARGEST
from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule


@rule("IsInf", "IsNaN")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x = node.inputs[0]
    if node.op == "IsNaN":
        return b.op("Not", b.op("Equal", x, x))
    above = b.op("Greater", x, LARGEST) if node.attrs.get("detect_positive", 1) else np.False_
    below = b.op("Less", x, -LARGEST) if node.attrs.get("detect_negative", 1) else np.False_
    return b.op("Or", above, below)
