"""A node that changes nothing is dropped, and so is an empty part of a Concat."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import operand, value

SAME_IF_SHAPE_IS = ("Expand", "Flatten", "Reshape", "Split", "Squeeze", "Tile", "Unsqueeze")


@rule(
    "Cast",
    "Concat",
    "Dropout",
    "Identity",
    "Pad",
    "Slice",
    "Transpose",
    *SAME_IF_SHAPE_IS,
    any_opset=True,
    tidies=True,
)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    if node.op == "Concat":
        parts = [part for part in node.inputs if 0 not in part.shape]
        if len(parts) == 1:
            return parts[0]
        return b.like(node, *parts) if len(parts) < len(node.inputs) else None
    x, y = node.inputs[0], node.outputs[0]
    is_same = tuple(x.shape) == tuple(y.shape) and x.dtype == y.dtype and not _moves_values(node)
    return x if is_same and not any(map(b.is_read, node.outputs[1:])) else None


def _moves_values(node: gs.Node) -> bool:
    match node.op:
        case "Pad":
            return value(node.inputs[1]) is None or value(node.inputs[1]).any()
        case "Slice":
            steps = operand(node, 4)
            return steps is not None and (value(steps) is None or (value(steps) < 0).any())
        case "Transpose":
            return node.attrs.get("perm") != list(range(len(node.inputs[0].shape)))
    return False
