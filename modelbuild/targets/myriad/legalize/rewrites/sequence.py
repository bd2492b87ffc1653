"""An item of a list of tensors, at a constant position, is taken from the tensor that was split or listed."""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import is_static, operand, producer, scalar, value


@rule("SequenceAt", any_opset=True, any_shape=True)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    position, source = (
        scalar(node.inputs[1]),
        producer(node.inputs[0], "SequenceConstruct", "SplitToSequence"),
    )
    if position is None or source is None:
        return None
    if source.op == "SequenceConstruct":
        return source.inputs[position]
    x, given, axis = source.inputs[0], operand(source, 1), source.attrs.get("axis", 0)
    sizes = np.array(1) if given is None else value(given)
    if sizes is None or not is_static(x):
        return None
    if given is None and not source.attrs.get("keepdims", 1):
        return b.gather(x, position, axis)
    starts = np.cumsum(sizes) - sizes if sizes.ndim else range(0, x.shape[axis], sizes)
    return b.slice(x, axis, starts[position], starts[position] + (sizes[position] if sizes.ndim else sizes))
