"""Replacing each If that constants or fixed shapes decide by its branch, and changing nothing else."""

from __future__ import annotations

from modelbuild.api.lazy import onnx
from modelbuild.graph import interface, tidy, walk
from modelbuild.graph.nodes import SMALL, Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.rewrites.cleanup import values_of
from modelbuild.graph.rewrites.control_flow import constant_branch


def fold_branches(model: onnx.ModelProto) -> onnx.ModelProto:
    """An edited copy, or `model` itself if no If is decided."""
    if not any(node.op_type == "If" for node in walk.nodes(model)):
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    rewriter = Rewriter(
        copy, interface.opset(model), lambda *_: None, [_note_values, constant_branch], exact=True
    )
    result = rewriter.run()
    if not rewriter.applied:
        return model
    for value, declared in zip(result.graph.output, model.graph.output, strict=True):
        if declared.type.tensor_type.HasField("shape"):
            value.CopyFrom(declared)
    tidy.tidy(result)
    return result


@rewrite(any_shape=True)
def _note_values(node: Node, b: Rewriter) -> Results:
    if node.op == "Shape" or all(tensor.is_small for tensor in node.inputs if tensor.is_constant):
        for output, value in zip(node.outputs, values_of(node) or (), strict=False):
            if value is not None and value.size <= SMALL:
                output.known, output.dtype, output.shape = value, value.dtype, list(value.shape)
    return None
