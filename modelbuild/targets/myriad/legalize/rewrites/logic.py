"""Or and Xor become And, Not and Equal, and a cast to bool becomes x != 0.

The device holds a bool as an int32 and casts by truncating, so 0.5 would be false and 5 stay 5.
"""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import kind


@rule("Cast", "Or", "Xor")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    if node.op == "Or":
        return b.op("Not", b.op("And", *(b.op("Not", x) for x in node.inputs)))
    if node.op == "Xor":
        return b.op("Not", b.op("Equal", *(b.cast(x, np.int32) for x in node.inputs)))
    if kind(node.outputs[0]) == "b":
        return b.op("Not", b.op("Equal", node.inputs[0], 0))
    return None
