"""HardSigmoid becomes a Clip; within a hard swish, in the form that the compiler fuses into one stage."""

import math

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule


@rule("HardSigmoid")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x = node.inputs[0]
    alpha, beta = node.attrs.get("alpha", 0.2), node.attrs.get("beta", 0.5)
    gates_itself = any(
        reader.op == "Mul" and reader.inputs[0].shape == reader.inputs[1].shape
        for reader in node.outputs[0].outputs
    )
    if gates_itself and math.isclose(alpha, 1 / 6, rel_tol=1e-6) and beta == 0.5:
        return b.div(b.op("Clip", b.add(x, 3), 0, 6), 6)
    return b.op("Clip", b.add(b.mul(x, alpha), beta), 0, 1)
