"""CumSum becomes a product with a triangle of ones; for integers and long axes, shifted sums."""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import kind, scalar

LONGEST_MATRIX = 1024


@rule("CumSum")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, axis = node.inputs[0], scalar(node.inputs[1])
    if axis is None:
        return None
    axis %= len(x.shape)
    size = x.shape[axis]
    exclusive, reverse = node.attrs.get("exclusive", 0), node.attrs.get("reverse", 0)
    if kind(x) == "f" and size <= LONGEST_MATRIX:
        triangle = np.triu(np.ones((size, size)), exclusive)
        return b.mix(x, axis, triangle.T if reverse else triangle)

    def shifted(tensor: gs.Tensor, by: int) -> gs.Tensor:
        return b.pad(tensor, {axis: (-by, by) if reverse else (by, -by)})

    x = shifted(x, exclusive)
    for power in range((size - 1).bit_length()):
        x = b.add(x, shifted(x, 2**power))
    return x
