"""A PRelu whose slope is not one for each channel becomes Relu(x) + slope * Min(x, 0).

The tools apply any slope along the channels, whichever way ONNX broadcasts it.
"""

import math

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import value


@rule("PRelu")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, slope = node.inputs
    aligned = [1] * (len(x.shape) - len(slope.shape)) + list(slope.shape)
    is_per_channel = len(x.shape) in (2, 4) and math.prod(aligned) == aligned[1]
    if value(slope) is not None and (is_per_channel or math.prod(aligned) == 1):
        return None
    return b.add(b.op("Relu", x), b.mul(b.op("Min", x, 0), slope))
