"""Einsum becomes transposes, MatMuls and sums."""

import onnx_graphsurgeon as gs

from modelbuild.legalize.emitter import Emitter
from modelbuild.legalize.rule import Replacement, rule
from modelbuild.opset.einsum import decompose
from modelbuild.opset.node import Refusal


@rule("Einsum")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    try:
        return decompose(b, node.attrs["equation"], node.inputs)
    except Refusal:
        return None
