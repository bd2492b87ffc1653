"""Transposes in a row become one, as do reshapes; a transpose that moves no value is a reshape."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import producer

RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


@rule("Transpose", *RESHAPES, tidies=True)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, shape = node.inputs[0], node.outputs[0].shape
    if node.op in RESHAPES:
        earlier = producer(x, *RESHAPES)
        return b.reshape(earlier.inputs[0], shape) if earlier else None
    if "perm" not in node.attrs:
        return b.transpose(x, range(len(shape))[::-1])
    perm = node.attrs["perm"]
    if earlier := producer(x, "Transpose"):
        return b.transpose(earlier.inputs[0], [earlier.attrs["perm"][axis] for axis in perm])
    moved = [axis for axis in perm if x.shape[axis] != 1]
    return b.reshape(x, shape) if moved == sorted(moved) else None
