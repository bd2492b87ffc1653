"""Walking a model's graphs, nodes and constants, subgraphs included."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from modelbuild.api.lazy import onnx

SMALL = 4096
"""Bytes up to which a constant may be a shape or an index list, whose values shape inference reads."""


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """`graph`, then every graph nested in it."""
    yield graph
    for node in graph.node:
        for subgraph in subgraphs(node):
            yield from graphs(subgraph)


def nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    return (node for graph in graphs(model.graph) for node in graph.node)


def tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every initializer and every tensor that is an attribute."""
    for graph in graphs(model.graph):
        yield from graph.initializer
        yield from (
            attribute.t for node in graph.node for attribute in node.attribute if attribute.HasField("t")
        )


def reads(node: onnx.NodeProto) -> list[str]:
    """The tensors that `node` depends on: its inputs, and those that its subgraphs take from outside."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in reads(inner)] + [
            value.name for value in graph.output
        ]
        names += [name for name in used if name not in own]
    return names


def byte_size(tensor: onnx.TensorProto) -> int:
    return math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def without_weights(
    model: onnx.ModelProto, each: Callable[[onnx.TensorProto, onnx.TensorProto], None]
) -> onnx.ModelProto:
    """A copy whose large initializers are stubs with no data. `each` gets every original and its stub."""
    copy = onnx.ModelProto()
    _copy_fields(model, copy, but="graph")
    _copy_fields(model.graph, copy.graph, but="initializer")
    for tensor in model.graph.initializer:
        if byte_size(tensor) <= SMALL or tensor.data_type == onnx.TensorProto.STRING:
            copy.graph.initializer.append(tensor)
        else:
            each(
                tensor,
                copy.graph.initializer.add(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims),
            )
    return copy


def _copy_fields(source: Any, target: Any, but: str) -> None:
    fields = {field.name: value for field, value in source.ListFields() if field.name != but}
    target.MergeFrom(type(source)(**fields))
