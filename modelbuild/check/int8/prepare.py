"""The form of a model that the quantizers and onnx2tf work best on."""

from __future__ import annotations

from modelbuild.api.lazy import onnx
from modelbuild.check.int8.dequantize import to_float
from modelbuild.graph import interface, qoperator
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.simplify import simplify

OPSET = 13
"""The first with a scale for each channel. onnx2tf also reads an older Softmax as if it were of this one."""


def prepared(model: onnx.ModelProto) -> onnx.ModelProto:
    """In float, of `OPSET` or later, and with constants and batch norms folded."""
    qoperator.to_qdq(model)
    return simplified(to_float(to_opset(model, OPSET) if interface.opset(model) < OPSET else model))


def simplified(model: onnx.ModelProto, *skip: str) -> onnx.ModelProto:
    """A GELU whose last factor went into the next Conv would no longer be known as one."""
    has_gelu = any(node.op_type == "Erf" for node in model.graph.node)
    return simplify(model, skip=[*skip, *["fuse_preceding_mul_into_conv"] * has_gelu])
