"""Comparisons become those that the device has: strict ones on floats, and Equal.

Integers stay integers, since FP16 cannot tell 2049 from 2048: a <= b is Min(a, b) == a.
"""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import kind


@rule("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    small, large = node.inputs if node.op.startswith("Less") else node.inputs[::-1]
    is_strict = not node.op.endswith("Equal")
    if kind(small) == "f" and is_strict:
        return None
    if is_strict:
        return b.op("Not", b.op("Equal", b.op("Min", large, small), large))
    return b.op("Equal", b.op("Min", small, large), small)
