"""Tracing an ONNX model with onnxruntime. What happens inside a subgraph is not kept."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from modelbuild.api.lazy import np, onnx
from modelbuild.api.trace import CONSTANT, INPUT, Grid, Input, Tensor, Trace
from modelbuild.graph import files, interface, tidy, walk
from modelbuild.graph.run import Session

INTEGERS = ("int8", "uint8", "int16", "uint16", "int32")
ON_INTEGERS = ("Flatten", "MaxPool", "Reshape", "Resize", "Squeeze", "Transpose", "Unsqueeze")
"""These pass quantized values on with the scale that they came with."""


class OnnxModel:
    def __init__(self, source: Path | onnx.ModelProto) -> None:
        if isinstance(source, Path):
            self._model = files.load(source)
        else:
            self._model = onnx.ModelProto()
            self._model.CopyFrom(source)
        tidy.tidy(self._model)
        self.inputs = list(map(Input, interface.inputs(self._model)))
        graph = self._model.graph
        self._outputs = [value.name for value in graph.output]
        read = {name for node in graph.node for name in walk.reads(node)}.difference(self._outputs)
        for name in (name for node in graph.node for name in node.output if name in read):
            graph.output.add(name=name)

    def trace(self, values: Iterable[np.ndarray]) -> Trace:
        graph = self._model.graph
        fed = {entry.port.name: value for entry, value in zip(self.inputs, values, strict=True)}
        results = Session(self._model)(fed)
        constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        grids = _grids(graph, fed | constants | results)
        tensors = {name: Tensor(name, INPUT, value, grid=grids.get(name)) for name, value in fed.items()}
        for name, value in constants.items():
            tensors[name] = Tensor(name, CONSTANT, value, grid=grids.get(name))
        for node in graph.node:
            operands = [tensors[name] for name in walk.reads(node) if name in tensors]
            for name in filter(results.__contains__, node.output):
                tensors[name] = Tensor(name, node.op_type, results[name], operands, grids.get(name))
        return Trace(list(tensors.values()), [tensors[name] for name in self._outputs])


def _grids(graph: onnx.GraphProto, values: Mapping[str, np.ndarray]) -> dict[str, Grid]:
    """The quantization of each tensor that has one, which ONNX states where the tensor is read."""
    grids: dict[str, Grid] = {}
    for node in reversed(graph.node):
        if node.op_type == "DequantizeLinear" or node.op_type.startswith(("QLinear", "QGemm")):
            grids.update(_quantized_operands(node, values))
            if node.op_type == "DequantizeLinear" and node.input[0] in grids:
                grids[node.output[0]] = grids[node.input[0]]
        elif node.op_type in ON_INTEGERS and node.output[0] in grids:
            grids.setdefault(node.input[0], grids[node.output[0]])
    return grids


def _quantized_operands(node: onnx.NodeProto, values: Mapping[str, np.ndarray]) -> Iterator[tuple[str, Grid]]:
    """Each is three inputs in a row: the integers, a scale and a zero point."""
    attributes = {attribute.name: attribute.i for attribute in node.attribute}
    by_row = node.op_type == "QLinearConv" or attributes.get("transB")
    axis = attributes.get("axis", 0 if by_row else 1)
    names = [name for name in node.input if name]
    for name, scale_name, zero_name in zip(names, names[1:], [*names[2:], ""], strict=False):
        data, scale = values[name], values[scale_name]
        if data.dtype.name in INTEGERS and scale.dtype.kind == "f" and not attributes.get("block_size"):
            yield name, Grid.of(data, scale, values.get(zero_name, np.zeros(1)), axis)
