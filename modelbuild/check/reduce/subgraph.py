"""Cutting any set of nodes out of a model, together with a sample that reaches them."""

from __future__ import annotations

from collections.abc import Sequence

from modelbuild.api.lazy import np, onnx
from modelbuild.check.verify.samples import Sample, Tensors
from modelbuild.graph import interface, shapes, tidy, walk
from modelbuild.graph.run import Session
from modelbuild.graph.varying import varying


class Cutter:
    """Runs `model` once on `inputs`, and keeps the value of every tensor."""

    def __init__(self, model: onnx.ModelProto, inputs: Tensors) -> None:
        tidy.tidy(model)
        self._model = model
        graph = model.graph
        self.nodes = [node for node in graph.node if node.op_type != "Constant"]
        self._varying = varying(model)
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._inputs = {value.name: value for value in graph.input}
        self._outputs = {value.name for value in graph.output}
        self._read = {name for node in graph.node for name in walk.reads(node)}
        inner = self._read - self._outputs
        made = (name for node in graph.node for name in node.output)
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in made if name in inner)
        self._values = {**inputs, **Session(model)(inputs)}

    def cut(self, nodes: Sequence[onnx.NodeProto]) -> tuple[onnx.ModelProto, Sample] | None:
        """What they read from other nodes becomes an input or a constant. None if that is not a tensor."""
        made = dict.fromkeys(name for node in nodes for name in node.output)
        read = dict.fromkeys(name for node in nodes for name in walk.reads(node))
        given = [name for name in read if name not in made]
        results = [
            name for name in made if name in self._outputs or (name in self._read and name not in read)
        ]
        borders = (self._values[name] for name in (*given, *results) if name not in self._constants)
        if not all(isinstance(value, np.ndarray) for value in borders):
            return None

        graph = onnx.GraphProto(name="reduced", node=nodes, output=[self._output(name) for name in results])
        for name in given:
            if name in self._varying:
                graph.input.append(self._input(name))
            elif name in self._constants:
                graph.initializer.append(self._constants[name])
            else:
                graph.initializer.append(onnx.numpy_helper.from_array(self._values[name], name))
        source = self._model
        model = onnx.ModelProto(
            ir_version=source.ir_version,
            opset_import=source.opset_import,
            functions=source.functions,
            graph=graph,
        )
        shapes.infer(model)
        inputs = {port.name: self._values[port.name] for port in interface.inputs(model)}
        return model, Sample(inputs, {name: self._values[name] for name in results})

    def _input(self, name: str) -> onnx.ValueInfoProto:
        return self._inputs[name] if name in self._inputs else self._declared(name, self._values[name].shape)

    def _output(self, name: str) -> onnx.ValueInfoProto:
        return self._declared(name, [None] * self._values[name].ndim)

    def _declared(self, name: str, shape: Sequence[int | None]) -> onnx.ValueInfoProto:
        dtype = onnx.helper.np_dtype_to_tensor_dtype(self._values[name].dtype)
        return onnx.helper.make_tensor_value_info(name, dtype, shape)
