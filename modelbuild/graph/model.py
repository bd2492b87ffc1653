"""An ONNX file, run by onnxruntime. A trace does not keep what happens inside a subgraph."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from modelbuild.api.description import Description
from modelbuild.api.lazy import np, onnx
from modelbuild.api.model import Model, Tensors
from modelbuild.api.port import Port
from modelbuild.api.trace import CONSTANT, INPUT, Grid, Tensor, Trace
from modelbuild.graph import describe, files, interface, tidy, walk
from modelbuild.graph.run import Session

INTEGERS = ("int8", "uint8", "int16", "uint16", "int32")
ON_INTEGERS = ("Flatten", "MaxPool", "Reshape", "Resize", "Squeeze", "Transpose", "Unsqueeze")
"""These pass quantized values on with the scale that they came with."""


class OnnxModel(Model):
    """Also opens a step's folder, or a model in memory."""

    suffixes = (".onnx",)
    runtime = "onnxruntime"

    def __init__(self, source: Path | onnx.ModelProto) -> None:
        path = source if isinstance(source, Path) else Path(files.MODEL)
        super().__init__(path / files.MODEL if path.is_dir() else path)
        self._source = self.path if isinstance(source, Path) else source

    def describe(self) -> Description:
        return describe.describe(self.path)

    def files(self) -> dict[str, Path]:
        beside = describe.side_files(files.load_structure(self.path))
        return {name: self.path.parent / name for name in (self.path.name, *beside)}

    @cached_property
    def inputs(self) -> Sequence[Port]:
        return interface.inputs(self._outline)

    @cached_property
    def outputs(self) -> Sequence[Port]:
        return interface.outputs(self._outline)

    def run(self, inputs: Tensors) -> Tensors:
        return self._session(inputs)

    def run_with_defaults(self, inputs: Tensors) -> None:
        Session(self._source, optimized=True)(inputs)

    @cached_property
    def _outline(self) -> onnx.ModelProto:
        return files.load_outline(self._source) if isinstance(self._source, Path) else self._source

    @cached_property
    def _session(self) -> Session:
        return Session(self._source)

    @cached_property
    def _exposed(self) -> onnx.ModelProto:
        """With every tensor that is read as an output."""
        model = files.load(self._source) if isinstance(self._source, Path) else copy.deepcopy(self._source)
        tidy.tidy(model)
        graph = model.graph
        read = {name for node in graph.node for name in walk.reads(node)}
        read.difference_update(value.name for value in graph.output)
        for name in (name for node in graph.node for name in node.output if name in read):
            graph.output.add(name=name)
        return model

    def trace(self, inputs: Tensors) -> Trace:
        graph, fed = self._exposed.graph, dict(inputs)
        results = Session(self._exposed)(fed)
        constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        grids = _grids(graph, fed | constants | results)
        tensors = {name: Tensor(name, INPUT, value, grid=grids.get(name)) for name, value in fed.items()}
        for name, value in constants.items():
            tensors[name] = Tensor(name, CONSTANT, value, grid=grids.get(name))
        for node in graph.node:
            operands = [tensors[name] for name in walk.reads(node) if name in tensors]
            for name in filter(results.__contains__, node.output):
                tensors[name] = Tensor(name, node.op_type, results[name], operands, grids.get(name))
        return Trace(list(tensors.values()), [tensors[port.name] for port in self.outputs])


class OptimizedOnnxModel(OnnxModel):
    """Run as users run it. Only then does a quantized graph compute in integers."""

    def run_with_defaults(self, inputs: Tensors) -> None:
        self.run(inputs)

    @cached_property
    def _session(self) -> Session:
        return Session(self._source, optimized=True)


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
