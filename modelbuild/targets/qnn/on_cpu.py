"""Leaving a network's first layers to the CPU, which computes in FP32. The provider has no option for it."""

from __future__ import annotations

import copy

from modelbuild.api.lazy import onnx
from modelbuild.graph import shapes, tidy, walk


def rest(model: onnx.ModelProto, count: int) -> onnx.ModelProto:
    """`model` without its first `count` nodes, whose results are its inputs."""
    shapes.infer(tail := copy.deepcopy(model))
    graph = tail.graph
    made = {name for node in graph.node[:count] for name in node.output}
    declared = {value.name: value for value in (*graph.input, *graph.value_info, *graph.output)}
    given = made | {value.name for value in graph.input}
    del graph.node[:count]
    read = dict.fromkeys(name for node in graph.node for name in walk.reads(node))
    inputs = [declared[name] for name in read if name in given]
    _set_ports(graph, inputs, [value for value in graph.output if value.name not in made])
    tidy.tidy(tail)
    return tail


def prepend(model: onnx.ModelProto, count: int, compiled: onnx.ModelProto) -> None:
    """Give the compiled `rest` the first `count` nodes of `model`, and its ports."""
    graph, present = compiled.graph, {tensor.name for tensor in compiled.graph.initializer}
    graph.node.extend(model.graph.node[:count])
    graph.initializer.extend(tensor for tensor in model.graph.initializer if tensor.name not in present)
    graph.value_info.extend(graph.input)
    _set_ports(graph, [*model.graph.input], [*model.graph.output])
    tidy.tidy(compiled)


def _set_ports(graph: onnx.GraphProto, inputs: list, outputs: list) -> None:
    for field, values in ((graph.input, inputs), (graph.output, outputs)):
        del field[:]
        field.extend(values)
