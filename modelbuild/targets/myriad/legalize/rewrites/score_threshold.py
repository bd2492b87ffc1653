"""NonMaxSuppression with no score threshold is given the lowest: the tools would take 0."""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.graph.float16 import LARGEST
from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import operand


@rule("NonMaxSuppression", any_shape=True)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    if operand(node, 4) is not None or operand(node, 2) is None:
        return None
    overlap = operand(node, 3)
    return b.like(node, *node.inputs[:3], np.zeros(1) if overlap is None else overlap, np.full(1, -LARGEST))
