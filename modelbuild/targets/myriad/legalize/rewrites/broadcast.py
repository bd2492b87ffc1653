"""An Expand is dropped where the arithmetic that reads it broadcasts to the same shape anyway."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import producer


@rule("Add", "Div", "Mul", "Sub", tidies=True)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    for index, tensor in enumerate(node.inputs):
        expansion = producer(tensor, "Expand")
        if expansion and list(node.inputs[1 - index].shape) == list(node.outputs[0].shape):
            operands = list(node.inputs)
            operands[index] = expansion.inputs[0]
            return b.like(node, *operands)
    return None
