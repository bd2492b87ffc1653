"""A depthwise convolution with several outputs a channel repeats its channels, to have one each.

The compiler would otherwise make a stage of every group.
"""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import value


@rule("Conv")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, weights = node.inputs[:2]
    groups, outputs = node.attrs.get("group", 1), weights.shape[0]
    if not 2 < groups == x.shape[1] < outputs or len(x.shape) > 4 or value(weights) is None:
        return None
    repeated = b.gather(x, np.arange(groups).repeat(outputs // groups), 1)
    return b.like(node, repeated, *node.inputs[1:], group=outputs)
