"""Max then Min of integers is kept apart by negating: the compiler would fuse them into a float Clamp."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import kind, producer, scalar

OPPOSITE = {"Max": "Min", "Min": "Max"}


@rule(*OPPOSITE)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    opposite = OPPOSITE[node.op]
    if kind(node.outputs[0]) != "i" or not _has_constant(node):
        return None
    earlier = (producer(x, opposite) for x in node.inputs)
    if not any(other and _has_constant(other) for other in earlier):
        return None
    return b.op("Neg", b.op(opposite, *(b.op("Neg", x) for x in node.inputs)))


def _has_constant(node: gs.Node) -> bool:
    return any(scalar(x) is not None for x in node.inputs)
