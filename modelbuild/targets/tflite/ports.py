"""Keeping a model's inputs and outputs as they are, through onnx2tf and the quantizer.

onnx2tf narrows types and gives scalars an axis. The quantizer renames outputs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from modelbuild.api.lazy import np
from modelbuild.api.port import Port

if TYPE_CHECKING:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer


def restore(file: Flatbuffer, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
    """Give each port its place, type, rank and name."""
    graph = file.graph
    by_name = {file.name(index): index for index in graph.inputs}
    graph.inputs = [_input(file, by_name[port.name], port) for port in inputs]
    unclaimed = {index for operator in graph.operators for index in operator.outputs}
    for position, port in enumerate(outputs):
        index = graph.outputs[position]
        if port.name not in by_name:
            graph.outputs[position] = _output(file, index, port, index in unclaimed)
            unclaimed.discard(graph.outputs[position])
    name(file, inputs, outputs)


def _input(file: Flatbuffer, index: int, port: Port) -> int:
    if port.shape == [] and (shape := file.tensors[index].shape):
        inner, index = index, file.add_like(index, port.name)
        file.tensors[index].shape = file.tensors[index].shapeSignature = []
        file.graph.operators.insert(0, reshape(file, index, inner, shape))
    if file.dtype(index) != port.dtype:
        inner, index = index, file.add_like(index, port.name, port.dtype)
        file.graph.operators.insert(0, file.operator("CAST", [index], [inner]))
    return index


def _output(file: Flatbuffer, index: int, port: Port, is_free: bool) -> int:
    """A tensor is not free if it is an input, a constant or another output. A CAST then copies it."""
    if not is_free or file.dtype(index) != port.dtype:
        inner, index = index, file.add_like(index, port.name, port.dtype)
        file.graph.operators.append(file.operator("CAST", [inner], [index]))
    if port.shape == [] and file.tensors[index].shape:
        inner, index = index, file.add_like(index, port.name)
        file.tensors[index].shape = file.tensors[index].shapeSignature = []
        file.graph.operators.append(reshape(file, inner, index, []))
    return index


def reshape(file: Flatbuffer, source: int, result: int, shape: list[int]) -> Any:
    constant = file.add_constant(f"{file.name(result)}/shape", np.array(shape, np.int32))
    return file.operator("RESHAPE", [source, constant], [result])


def relabelled(file: Flatbuffer, index: int) -> int:
    """A copy of a tensor's integers, with no scale."""
    copy = file.add_like(index, f"{file.name(index)}/integers")
    file.graph.operators.append(reshape(file, index, copy, file.shape(index)))
    return copy


def unsigned(file: Flatbuffer, index: int, is_input: bool) -> int:
    """A uint8 port that holds the same numbers as an INT8 one. Any other port stays as it is."""
    if not file.is_quantized(index) or file.dtype(index) != "int8":
        return index
    port, (scale, zero_point) = file.add_like(index, file.name(index)), file.steps(index)
    file.set_steps(port, (scale, zero_point + 128), "uint8")
    if is_input:
        file.graph.operators.insert(0, file.operator("QUANTIZE", [port], [index]))
    else:
        file.graph.operators.append(file.operator("QUANTIZE", [index], [port]))
    return port


def name(file: Flatbuffer, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
    """Name the ports by position, in the graph and in its signature."""
    from ai_edge_litert.schema_py_generated import SignatureDefT, TensorMapT

    # An input that is also an output stays one tensor.
    fed = dict(zip((port.name for port in inputs), file.graph.inputs, strict=True))
    file.graph.outputs = [
        fed.get(port.name, index) for index, port in zip(file.graph.outputs, outputs, strict=True)
    ]
    sides = []
    for indices, ports in ((file.graph.inputs, inputs), (file.graph.outputs, outputs)):
        sides.append([TensorMapT(port.name, index) for index, port in zip(indices, ports, strict=True)])
        for entry in sides[-1]:
            file.rename(entry.tensorIndex, entry.name)
    file.make_names_unique()
    file.model.signatureDefs = [SignatureDefT(*sides, "serving_default")]
