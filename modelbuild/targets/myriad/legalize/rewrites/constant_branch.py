"""An If whose condition is constant becomes the branch that it takes."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import scalar


@rule("If", any_opset=True, any_shape=True)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    condition = scalar(node.inputs[0])
    if condition is None:
        return None
    return b.sweep.inline(node.attrs["then_branch" if condition else "else_branch"])
