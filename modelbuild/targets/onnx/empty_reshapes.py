"""Keeping onnxruntime from breaking a Reshape whose data may be empty, as a list of detections may.

With its default options, it turns a shape that is joined from two computed sizes into a constant such as
[0, -1], which fails on an empty tensor. It leaves the shape alone if another node stands in between.
"""

from __future__ import annotations

from modelbuild.api.lazy import onnx
from modelbuild.graph import names, suppression, tidy


def at_risk(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    makers = {name: node for node in model.graph.node for name in node.output}

    def is_joined(shape: onnx.NodeProto | None) -> bool:
        if shape is None or shape.op_type != "Concat":
            return False
        return sum(name in makers and makers[name].op_type != "Constant" for name in shape.input) > 1

    _, tail = suppression.split(model)
    return [node for node in tail if node.op_type == "Reshape" and is_joined(makers.get(node.input[-1]))]


def protected(model: onnx.ModelProto) -> onnx.ModelProto:
    """Edits `model`."""
    unique = names.fresh(model)
    for node in at_risk(model):
        flat, shape = (unique(f"{node.name or node.output[0]}/{part}") for part in ("flat", "shape"))
        model.graph.initializer.append(onnx.helper.make_tensor(flat, onnx.TensorProto.INT64, [1], [-1]))
        model.graph.node.append(onnx.helper.make_node("Reshape", [node.input[1], flat], [shape], shape))
        node.input[1] = shape
    tidy.tidy(model)
    return model
