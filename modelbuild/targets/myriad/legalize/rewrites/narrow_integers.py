"""Bytes are widened before they are moved: the device has them only as inputs and outputs."""

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import kind, producer

MOVES = (
    "DepthToSpace",
    "Flatten",
    "Gather",
    "MaxPool",
    "Pad",
    "Reshape",
    "Resize",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
    "Concat",
)


@rule("Cast", *MOVES)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x = node.inputs[0]
    if node.op == "Cast" and kind(x) == "f" and b.is_output(node.outputs[0]) and _is_byte(node.outputs[0]):
        # The compiler drops this cast, and with it the truncation.
        return b.like(
            node, b.cast(b.cast(x, np.int32), x.dtype) if kind(node.outputs[0]) == "i" else b.op("Floor", x)
        )
    if not _is_byte(x):
        return None
    if node.op != "Cast":
        wide = [
            b.cast(tensor, np.float32) if tensor.name and _is_byte(tensor) else tensor
            for tensor in node.inputs
        ]
        results = b.multi(node.op, len(node.outputs), *wide, **node.attrs)
        return [b.cast(result, old.dtype) for result, old in zip(results, node.outputs, strict=True)]
    narrowing = producer(x, "Cast")
    if narrowing is None:
        return None
    # A rewrite narrows only whole numbers that fit. The user's cast also drops a fraction, or wraps around.
    source = narrowing.inputs[0]
    if not b.made(narrowing) and kind(source) == "f":
        source = b.cast(source, np.int32)
    elif not b.made(narrowing) and kind(source) != "b":
        lowest = int(np.iinfo(x.dtype).min)
        source = b.add(b.op("Mod", b.sub(b.cast(source, np.int32), lowest), 256), lowest)
    return b.like(node, source)


def _is_byte(tensor: gs.Tensor) -> bool:
    return tensor.dtype in (np.uint8, np.int8)
