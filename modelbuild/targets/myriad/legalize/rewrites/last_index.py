"""An ArgMax or ArgMin that takes the last of equal values works on the reversed axis."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule


@rule("ArgMax", "ArgMin")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    if not node.attrs.get("select_last_index"):
        return None
    x, axis = node.inputs[0], node.attrs.get("axis", 0)
    backwards = b.gather(x, range(x.shape[axis])[::-1], axis)
    return b.sub(x.shape[axis] - 1, b.like(node, backwards, select_last_index=None))
