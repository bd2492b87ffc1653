"""Abs becomes Max(x, -x), also within Softsign and ReduceL1."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule


@rule("Abs", "ReduceL1", "Softsign")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x = node.inputs[0]
    magnitude = b.op("Max", x, b.op("Neg", x))
    if node.op == "Softsign":
        return b.div(x, b.add(magnitude, 1))
    return b.op("ReduceSum", magnitude, **node.attrs) if node.op == "ReduceL1" else magnitude
