"""Sinh, Cosh and their kin become Exp and Log."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule


@rule("Acosh", "Asinh", "Atanh", "Cosh", "Sinh")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x = node.inputs[0]
    if node.op in ("Cosh", "Sinh"):
        both = b.op("Add" if node.op == "Cosh" else "Sub", b.op("Exp", x), b.op("Exp", b.op("Neg", x)))
        return b.mul(both, 0.5)
    if node.op == "Atanh":
        return b.mul(b.op("Log", b.div(b.add(x, 1), b.sub(1, x))), 0.5)
    root = b.op("Sqrt", b.add(b.mul(x, x), 1 if node.op == "Asinh" else -1))
    # On the magnitude, since x + root cancels for a negative x.
    return b.mul(b.op("Sign", x), b.op("Log", b.add(b.op("Abs", x), root)))
