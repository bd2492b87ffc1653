"""The heavy layers of a quantized ONNX graph that are to compute in float."""

from __future__ import annotations

from collections.abc import Collection

from modelbuild.api.lazy import np, onnx
from modelbuild.graph import names
from modelbuild.graph.float16 import LARGEST


def settle(model: onnx.ModelProto, layers: Collection[str]) -> None:
    """Edit the nodes with these names.

    1. Their weights are stored as float16, if it can hold them.
    2. A Sum of one operand parts each from a DequantizeLinear. Otherwise onnxruntime, as it loads the
       file, would quantize the weights after all, and with one scale.
    """
    if not layers:
        return
    graph, unique = model.graph, names.fresh(model)
    weights = {name for node in graph.node if node.name in layers for name in node.input[:2]}
    nodes = []
    for tensor in (each for each in graph.initializer if each.name in weights):
        name, value = tensor.name, onnx.numpy_helper.to_array(tensor)
        if value.dtype == np.float32 and np.abs(value).max(initial=0) <= LARGEST:
            tensor.CopyFrom(onnx.numpy_helper.from_array(value.astype(np.float16), unique(f"{name}/fp16")))
            nodes.append(onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    dequantized = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    for node in graph.node:
        if node.name in layers and (name := node.input[0]) in dequantized:
            node.input[0] = unique(f"{name}/float")
            nodes.append(onnx.helper.make_node("Sum", [name], node.input[:1]))
        nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
