"""Operators that the device has only for floats are done with those that it has for integers.

1. Expand adds zeros, Tile concatenates, Clip is Max and Min, and a small power is a product. These are exact.
2. ArgMax, ArgMin, TopK and MatMul go through floats, which on the device are exact up to 2048.
"""

import functools

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import kind, operand, scalar, value

LARGEST_POWER = 8


@rule("ArgMax", "ArgMin", "Clip", "Expand", "MatMul", "Pow", "Tile", "TopK")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, y = node.inputs[0], node.outputs[0]
    if kind(x) == "f":
        return None
    if kind(x) == "b":
        return b.cast(b.like(node, b.cast(x, np.int32), *node.inputs[1:]), bool)
    match node.op:
        case "Expand":
            return b.add(x, np.zeros(y.shape, x.dtype))
        case "Tile":
            for axis, repeats in enumerate(value(node.inputs[1])):
                x = b.concat([x] * repeats, axis)
            return x
        case "Clip":
            for op, bound in (("Max", operand(node, 1)), ("Min", operand(node, 2))):
                x = x if bound is None else b.op(op, x, bound)
            return x
        case "Pow" if (power := scalar(node.inputs[1])) in range(1, LARGEST_POWER + 1):
            return functools.reduce(b.mul, [x] * int(power))
        case "TopK":
            values, indices = b.multi("TopK", 2, b.cast(x, np.float32), node.inputs[1], **node.attrs)
            return b.cast(values, x.dtype), indices
    return b.cast(b.like(node, *(b.cast(tensor, np.float32) for tensor in node.inputs)), y.dtype)
