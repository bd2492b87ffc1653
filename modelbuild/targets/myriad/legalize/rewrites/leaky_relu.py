"""LeakyRelu's default slope is written out: Model Optimizer assumes another."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule


@rule("LeakyRelu", any_shape=True)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    return None if "alpha" in node.attrs else b.like(node, node.inputs[0], alpha=0.01)
