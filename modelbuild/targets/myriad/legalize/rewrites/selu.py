"""Selu becomes gamma * Elu."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule

ALPHA, GAMMA = 1.6732632423543772, 1.0507009873554805


@rule("Selu")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    elu = b.op("Elu", node.inputs[0], alpha=node.attrs.get("alpha", ALPHA))
    return b.mul(elu, node.attrs.get("gamma", GAMMA))
