"""Einsum becomes transposes, MatMuls and sums."""

import onnx_graphsurgeon as gs

from modelbuild.graph.opsets.einsum import decompose
from modelbuild.graph.opsets.node import Refusal
from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule


@rule("Einsum")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    try:
        return decompose(b, node.attrs["equation"], node.inputs)
    except Refusal:
        return None
