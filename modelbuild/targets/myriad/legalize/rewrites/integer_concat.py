"""int64 constants are joined to a tensor in int32: Model Optimizer narrows inputs, but not constants."""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import value


@rule("Concat")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    if node.outputs[0].dtype != np.int64 or all(value(part) is None for part in node.inputs):
        return None
    return b.cast(b.like(node, *(b.cast(part, np.int32) for part in node.inputs)), np.int64)
