"""Which tensors depend on the inputs' values."""

from __future__ import annotations

from modelbuild.api.lazy import onnx
from modelbuild.graph import interface, walk


def varying(model: onnx.ModelProto) -> set[str]:
    """The nodes must be sorted. With inputs of a fixed size, every other tensor folds into a constant."""
    names = {port.name for port in interface.inputs(model)}
    for node in model.graph.node:
        if node.op_type not in ("Shape", "Size") and not names.isdisjoint(walk.reads(node)):
            names.update(node.output)
    return names - {""}
