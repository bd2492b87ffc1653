"""Inputs of bytes, which some compilers take only in one form."""

from __future__ import annotations

from modelbuild.api.lazy import np, onnx
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

MOVES = ("Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")


def _widens_bytes(node: Node) -> bool:
    return node.inputs[0].elem_type.name in ("uint8", "int8") and node.outputs[0].kind == "f"


@rewrite("Cast:late")
def cast_first(node: Node, b: Rewriter) -> Results:
    """Bytes are cast to floats before they are moved about, not after."""
    move = node.inputs[0].producer(*MOVES)
    if not (move and _widens_bytes(node)):
        return None
    return b.like(move, b.like(node, move.inputs[0]), *move.inputs[1:])


@rewrite("Cast:bytes")
def dequantize_bytes(node: Node, b: Rewriter) -> Results:
    """A cast from bytes to floats becomes a DequantizeLinear with a scale of 1."""
    if not _widens_bytes(node):
        return None
    x: Tensor = node.inputs[0]
    real = b.op("DequantizeLinear", x, np.float32(1), np.zeros((), x.elem_type))
    return real if node["to"] == onnx.TensorProto.FLOAT else b.like(node, real)
