"""ReduceProd, and any reduction of integers, combines one half with the other until one value is left."""

import math

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import axes_of, kind

COMBINE = {
    "ReduceMax": "Max",
    "ReduceMean": "Add",
    "ReduceMin": "Min",
    "ReduceProd": "Mul",
    "ReduceSum": "Add",
}


@rule(*COMBINE)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, y = node.inputs[0], node.outputs[0]
    if kind(x) == "f" and node.op != "ReduceProd":
        return None
    count = math.prod(x.shape) // math.prod(y.shape)
    for axis in axes_of(node):
        while (size := x.shape[axis]) > 1:
            half = size // 2
            pairs = b.op(COMBINE[node.op], b.slice(x, axis, 0, half), b.slice(x, axis, half, 2 * half))
            x = b.concat([pairs, b.slice(x, axis, 2 * half, size)], axis)
    return b.reshape(b.div(x, count) if node.op == "ReduceMean" else x, y.shape)
