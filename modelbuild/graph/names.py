"""The names of a model's tensors: listing, changing and making them."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from modelbuild.api.lazy import onnx
from modelbuild.graph import walk

Unique = Callable[[str], str]


def defined(graph: onnx.GraphProto) -> set[str]:
    """The tensors of this graph, without those of its subgraphs."""
    names = {each.name for each in (*graph.input, *graph.initializer)}
    return names.union(name for node in graph.node for name in node.output if name)


def everywhere(model: onnx.ModelProto) -> set[str]:
    return {name for graph in walk.graphs(model.graph) for name in defined(graph)}


def rename(graph: onnx.GraphProto, new: Mapping[str, str]) -> None:
    """Rename tensors, all at once and in subgraphs too."""
    for each in walk.graphs(graph):
        sparse = (tensor.values for tensor in each.sparse_initializer)
        for value in (*each.input, *each.output, *each.value_info, *each.initializer, *sparse):
            value.name = new.get(value.name, value.name)
        for node in each.node:
            node.input[:] = [new.get(name, name) for name in node.input]
            node.output[:] = [new.get(name, name) for name in node.output]


def dispenser(taken: set[str]) -> Unique:
    """A function that returns the name that it is given, with a number if that is taken, and takes it."""
    counts: dict[str, int] = {}

    def unique(name: str) -> str:
        candidate = name
        while candidate in taken:
            counts[name] = counts.get(name, 0) + 1
            candidate = f"{name}_{counts[name]}"
        taken.add(candidate)
        return candidate

    return unique


def fresh(model: onnx.ModelProto) -> Unique:
    """A `dispenser` of names that no node or tensor of the model has."""
    return dispenser(everywhere(model) | {node.name for node in walk.nodes(model)})
