"""One node by itself: the shapes of its outputs, and their values."""

from collections.abc import Mapping

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnx_graphsurgeon.exporters.onnx_exporter import OnnxExporter

from modelbuild.graph import walk
from modelbuild.graph.interface import Port
from modelbuild.graph.run import Session

RANDOM = ("Random", "Bernoulli", "Multinomial")
"""How the operators begin whose results are not a function of their inputs."""


def infer(node: gs.Node, opset: int) -> None:
    """Set the types and shapes of the node's outputs, as far as ONNX can tell them."""
    inputs = [tensor for tensor in node.inputs if tensor.name]
    if not onnx.defs.has(node.op, opset) or any(tensor.dtype is None for tensor in inputs):
        return
    types = {tensor.name: _type(tensor.dtype, tensor.shape) for tensor in inputs}
    small = {
        tensor.name: onnx.numpy_helper.from_array(tensor.values)
        for tensor in inputs
        if isinstance(tensor, gs.Constant) and np.prod(tensor.shape) <= walk.SMALL
    }
    try:
        found = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op, opset), OnnxExporter.export_node(node), types, small
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return  # onnxruntime is more lenient, and has run the model
    for output in node.outputs:
        if output.name in found and found[output.name].tensor_type.elem_type:
            port = Port.of(onnx.helper.make_value_info(output.name, found[output.name]))
            output.dtype, output.shape = np.dtype(port.dtype), port.shape


def run(node: onnx.NodeProto, inputs: Mapping[str, np.ndarray], opset: int) -> dict[str, np.ndarray]:
    """What onnxruntime makes of these inputs."""
    graph = onnx.helper.make_graph(
        [node],
        node.op_type,
        [onnx.helper.make_value_info(name, _type(data.dtype, data.shape)) for name, data in inputs.items()],
        [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    opsets = [onnx.helper.make_opsetid("", opset)]
    return Session(onnx.helper.make_model_gen_version(graph, opset_imports=opsets))(inputs)


def _type(dtype: np.dtype, shape: list[int | str | None] | tuple[int, ...] | None) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
