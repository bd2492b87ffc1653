"""One node by itself: the types of its outputs, and their values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.run import Session

IR_VERSION = 10
RANDOM = ("Random", "Bernoulli", "Multinomial")
"""How the operators begin whose results are not a function of their inputs."""


def infer(node: Node) -> None:
    """Set the types and shapes of the node's outputs, unless more is known of them already."""
    if not node.is_new and all(output.is_static and output.dtype is not None for output in node.outputs):
        return
    inputs = {tensor.name: tensor for tensor in node.inputs if tensor}
    if not all(tensor.dtype_code or tensor.container for tensor in inputs.values()) or any(node.subgraphs()):
        return
    model = _model(node.proto(), {name: tensor.type_proto for name, tensor in inputs.items()}, node.opset)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(tensor.value, name) for name, tensor in inputs.items() if tensor.is_small
    )
    # Inference names unknown sizes unk__0 and so on, which would mean other sizes in the next node.
    named = {dim for tensor in inputs.values() for dim in tensor.shape or ()}
    found = onnx.shape_inference.infer_shapes(model).graph.output
    for output, value in zip(filter(None, node.outputs), found, strict=True):
        if code := value.type.tensor_type.elem_type:
            shape = Port.of(value).shape
            shape = shape and [dim if isinstance(dim, int) or dim in named else None for dim in shape]
            output.dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
            output.shape = max(shape, output.shape, key=_detail)
        elif value.type.WhichOneof("value") not in (None, "tensor_type"):
            output.container = value.type


def refine(tensor: Tensor, dtype: Any, shape: Any) -> None:
    """Take this type and shape where they say more than the tensor's own."""
    tensor.dtype = dtype if tensor.dtype is None else tensor.dtype
    tensor.shape = max(tensor.shape, shape, key=_detail)


def run(node: onnx.NodeProto, inputs: Mapping[str, np.ndarray], opset: int) -> dict[str, np.ndarray]:
    """What onnxruntime makes of these inputs."""
    code = onnx.helper.np_dtype_to_tensor_dtype
    types = {name: onnx.helper.make_tensor_type_proto(code(x.dtype), x.shape) for name, x in inputs.items()}
    return Session(_model(node, types, opset))(inputs)


def _detail(shape: Any) -> tuple[int, ...]:
    return () if shape is None else tuple(sum(isinstance(dim, kind) for dim in shape) for kind in (int, str))


def _model(node: onnx.NodeProto, types: Mapping[str, onnx.TypeProto], opset: int) -> onnx.ModelProto:
    model = onnx.ModelProto(ir_version=IR_VERSION, opset_import=[onnx.helper.make_opsetid("", opset)])
    model.graph.node.append(node)
    model.graph.input.extend(onnx.ValueInfoProto(name=name, type=kind) for name, kind in types.items())
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output if name)
    return model
