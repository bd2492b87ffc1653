"""Nodes that onnx2tf's optimizations cannot see through, and which are taken out after it has run.

1. One stands before each output. Without it, onnx2tf drops the last Transpose, and NCHW becomes NHWC.
2. If asked, they stand around every layer that it runs in NHWC, and every Transpose, so that none is moved.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from modelbuild.api.lazy import gs, onnx
from modelbuild.graph.edit import Editor

if TYPE_CHECKING:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

OP = "Fence"
DOMAIN = "modelbuild"
CHANNELS_LAST = {"AveragePool", "Conv", "ConvTranspose", "DepthToSpace", "MaxPool", "Resize", "SpaceToDepth"}


def put_up(model: onnx.ModelProto, everywhere: bool) -> onnx.ModelProto:
    editor = Editor(model)
    graph = editor.graph

    def twin(tensor: gs.Tensor) -> gs.Variable:
        return gs.Variable(editor.unique(f"{tensor.name}/{OP}"), tensor.dtype, tensor.shape)

    def fence(source: gs.Tensor, result: gs.Tensor) -> gs.Tensor:
        graph.nodes.append(gs.Node(OP, editor.unique(OP), inputs=[source], outputs=[result], domain=DOMAIN))
        return result

    for node in [node for node in graph.nodes if everywhere and node.op in {*CHANNELS_LAST, "Transpose"}]:
        node.inputs[0] = fence(node.inputs[0], twin(node.inputs[0]))
        result = node.outputs[0]
        node.outputs[0] = twin(result)
        fence(node.outputs[0], result)
    graph.outputs = [fence(tensor, twin(tensor)) for tensor in graph.outputs]
    model = editor.model()
    model.opset_import.add(domain=DOMAIN, version=1)
    return model


def take_down(file: Flatbuffer) -> None:
    graph = file.graph
    behind: dict[int, int] = {}
    operators = []
    for operator in graph.operators:
        operator.inputs = [behind.get(index, index) for index in operator.inputs]
        if file.kind(operator) == f"ONNX_{OP.upper()}":
            behind[operator.outputs[0]] = operator.inputs[0]
        else:
            operators.append(operator)
    graph.operators, graph.outputs = operators, [behind[index] for index in graph.outputs]
