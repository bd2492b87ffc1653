"""One node by itself: the shapes of its outputs, and their values."""

import math
from collections.abc import Mapping

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnx_graphsurgeon.exporters.onnx_exporter import OnnxExporter

from modelbuild.api.port import Port
from modelbuild.graph.run import Session

IR_VERSION = 10
LONGEST_ARGUMENT = 4096
"""Elements up to which a constant may be a shape or a list of sizes, whose values inference reads."""
RANDOM = ("Random", "Bernoulli", "Multinomial")
"""How the operators begin whose results are not a function of their inputs."""


def infer(node: gs.Node, opset: int) -> None:
    """Set the types and shapes of the node's outputs, as far as ONNX can tell them."""
    inputs = {tensor.name: tensor for tensor in node.inputs if tensor.name}
    if any(tensor.dtype is None for tensor in inputs.values()) or any(node.subgraphs()):
        return
    model = _model(OnnxExporter.export_node(node), inputs, opset)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(tensor.values, name)
        for name, tensor in inputs.items()
        if isinstance(tensor, gs.Constant) and math.prod(tensor.shape) <= LONGEST_ARGUMENT
    )
    found = onnx.shape_inference.infer_shapes(model).graph.output
    for output, value in zip((tensor for tensor in node.outputs if tensor.name), found, strict=True):
        port = Port.of(value)
        if port.dtype != "unknown":
            output.dtype, output.shape = np.dtype(port.dtype), port.shape


def run(node: onnx.NodeProto, inputs: Mapping[str, np.ndarray], opset: int) -> dict[str, np.ndarray]:
    """What onnxruntime makes of these inputs."""
    return Session(_model(node, inputs, opset))(inputs)


def _model(node: onnx.NodeProto, inputs: Mapping[str, gs.Tensor | np.ndarray], opset: int) -> onnx.ModelProto:
    helper = onnx.helper
    model = onnx.ModelProto(ir_version=IR_VERSION, opset_import=[helper.make_opsetid("", opset)])
    model.graph.node.append(node)
    model.graph.input.extend(
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), x.shape)
        for name, x in inputs.items()
    )
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in node.output if name)
    return model
