"""Keeping a model's inputs and outputs as they are, through onnx2tf and the quantizer.

onnx2tf drops the last Transpose before an output, and narrows int64 to int32. So each output is put
behind a node that it cannot see through, which `restore` takes out again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from modelbuild.graph.edit import Editor
from modelbuild.graph.interface import Port
from modelbuild.lazy import gs, onnx

if TYPE_CHECKING:
    from modelbuild.graph.flatbuffer import Flatbuffer

GUARD = "Boundary"
DOMAIN = "modelbuild"


def guarded(model: onnx.ModelProto) -> onnx.ModelProto:
    editor = Editor(model)
    graph = editor.graph
    for position, tensor in enumerate(graph.outputs):
        output = gs.Variable(editor.unique(f"{tensor.name}/{GUARD}"), tensor.dtype, tensor.shape)
        graph.nodes.append(gs.Node(GUARD, output.name, inputs=[tensor], outputs=[output], domain=DOMAIN))
        graph.outputs[position] = output
    model = editor.model()
    model.opset_import.add(domain=DOMAIN, version=1)
    return model


def restore(file: Flatbuffer, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
    """Take the guards out, and give each port its type and name."""
    graph = file.graph
    is_guard = {operator: file.kind(operator) == f"ONNX_{GUARD.upper()}" for operator in graph.operators}
    behind = {operator.outputs[0]: operator.inputs[0] for operator in graph.operators if is_guard[operator]}
    graph.operators = [operator for operator in graph.operators if not is_guard[operator]]
    unclaimed = {index for operator in graph.operators for index in operator.outputs}
    for position, port in enumerate(outputs):
        index = behind[graph.outputs[position]]
        if index in unclaimed and file.dtype(index) == port.dtype:
            unclaimed.remove(index)
        else:
            # Also the copy that an output needs if it is an input, a constant or another output.
            source, index = index, file.add_like(index, port.name, port.dtype)
            graph.operators.append(file.operator("CAST", [source], [index]))
        graph.outputs[position] = index
    by_name = {file.name(index): index for index in graph.inputs}
    graph.inputs = []
    for port in inputs:
        index = by_name[port.name]
        if file.dtype(index) != port.dtype:
            narrowed, index = index, file.add_like(index, port.name, port.dtype)
            graph.operators.insert(0, file.operator("CAST", [index], [narrowed]))
        graph.inputs.append(index)
    name(file, inputs, outputs)


def name(file: Flatbuffer, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
    """Name the ports by position, in the graph and in its signature."""
    from ai_edge_litert.schema_py_generated import SignatureDefT, TensorMapT

    sides = []
    for indices, ports in ((file.graph.inputs, inputs), (file.graph.outputs, outputs)):
        sides.append([TensorMapT(port.name, index) for index, port in zip(indices, ports, strict=True)])
        for entry in sides[-1]:
            file.rename(entry.tensorIndex, entry.name)
    file.make_names_unique()
    file.model.signatureDefs = [SignatureDefT(*sides, "serving_default")]
