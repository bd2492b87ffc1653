"""The names of a model's tensors: finding, changing and making them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from modelbuild.errors import BuildError, Key, closest, listed
from modelbuild.graph import walk
from modelbuild.lazy import onnx


def defined(graph: onnx.GraphProto) -> set[str]:
    """The tensors of this graph, without those of its subgraphs."""
    names = {each.name for each in (*graph.input, *graph.initializer)}
    return names.union(name for node in graph.node for name in node.output if name)


def everywhere(model: onnx.ModelProto) -> set[str]:
    return {name for graph in walk.graphs(model.graph) for name in defined(graph)}


def require(model: onnx.ModelProto, wanted: Mapping[str, Key], *, in_subgraphs: bool = False) -> None:
    """Fail at its key on the first name that no tensor has."""
    known = everywhere(model) if in_subgraphs else defined(model.graph)
    for name, key in wanted.items():
        if name not in known:
            raise BuildError(_why_not(model, name, known), key)


def at(key: Key, names: Collection[str]) -> dict[str, Key]:
    """For `require`: the items of the list at `key`."""
    return {name: (*key, index) for index, name in enumerate(names)}


def _why_not(model: onnx.ModelProto, name: str, known: set[str]) -> str:
    if name in everywhere(model):
        return (
            f'the tensor "{name}" is inside the body of an If or a Loop, which this step cannot reach into.'
        )
    for node in walk.nodes(model):
        if node.name == name:
            return f'"{name}" is a node, and this step takes tensors. The node gives: {listed(node.output)}.'
    return f'no tensor is named "{name}".\n{closest(name, known)} `modelbuild inspect` lists them all.'


def rename(graph: onnx.GraphProto, new: Mapping[str, str]) -> None:
    """Rename tensors, all at once and in subgraphs too."""
    for each in walk.graphs(graph):
        sparse = (tensor.values for tensor in each.sparse_initializer)
        for value in (*each.input, *each.output, *each.value_info, *each.initializer, *sparse):
            value.name = new.get(value.name, value.name)
        for node in each.node:
            node.input[:] = [new.get(name, name) for name in node.input]
            node.output[:] = [new.get(name, name) for name in node.output]


def dispenser(taken: set[str]) -> Callable[[str], str]:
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
