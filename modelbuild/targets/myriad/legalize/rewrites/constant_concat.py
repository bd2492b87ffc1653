"""A constant that is joined to a tensor, such as a class token, is added to the padded tensor instead.

Where the parts lie one after another in memory, the 2021.4 CPU plugin writes the constant into the
result only once, and later layers overwrite it.
"""

import functools
import itertools
import math

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import kind, value


@rule("Concat")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    shape, parts = node.outputs[0].shape, node.inputs
    axis = node.attrs["axis"] % len(shape)
    if kind(parts[0]) != "f" or math.prod(shape[:axis]) > 1 or all(value(part) is None for part in parts):
        return None
    constant, terms, start = np.zeros(shape, parts[0].dtype).reshape(1, shape[axis], -1), [], 0
    for is_constant, group in itertools.groupby(parts, lambda part: value(part) is not None):
        run = b.concat(list(group), axis)
        run = b.reshape(run, [1, run.shape[axis], -1])
        stop = start + run.shape[1]
        if is_constant:
            constant[:, start:stop] = run.values
        else:
            terms.append(b.pad(run, {1: (start, shape[axis] - stop)}))
        start = stop
    return b.reshape(functools.reduce(b.add, [*terms, constant] if constant.any() else terms), shape)
