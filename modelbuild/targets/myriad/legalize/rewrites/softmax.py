"""A softmax over all axes from one on is flattened to work on the last: the compiler takes one axis alone."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule


@rule("LogSoftmax", "Softmax")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x = node.inputs[0]
    axis = node.attrs.get("axis", 1) % len(x.shape)
    if axis == len(x.shape) - 1 and "axis" in node.attrs:
        return None
    return b.reshape(b.like(node, b.reshape(x, [*x.shape[:axis], -1]), axis=axis), x.shape)
