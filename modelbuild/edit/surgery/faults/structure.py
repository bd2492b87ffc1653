"""Faults in how a file lists its nodes and inputs, which do not touch what it computes."""

from __future__ import annotations

from modelbuild.api.errors import listed
from modelbuild.api.lazy import onnx
from modelbuild.graph import names, tidy, walk


def mend(model: onnx.ModelProto) -> list[str]:
    """Returns what was mended."""
    graphs = list(walk.graphs(model.graph))
    constants = {tensor.name for tensor in model.graph.initializer}
    notes = []
    if listed_twice := [value.name for value in model.graph.input if value.name in constants]:
        notes.append(f"took initializers off the list of inputs: {listed(listed_twice, 3)}")
    if not all(map(_is_sorted, graphs)):
        notes.append("sorted the nodes")
    tidy.tidy(model)
    return notes + _name_nodes(model)


def _is_sorted(graph: onnx.GraphProto) -> bool:
    position = {name: index for index, node in enumerate(graph.node) for name in node.output}
    return all(
        position.get(name, -1) < index for index, node in enumerate(graph.node) for name in walk.reads(node)
    )


def _name_nodes(model: onnx.ModelProto) -> list[str]:
    """The first node of a name keeps it."""
    unique = names.dispenser({node.name for node in walk.nodes(model)})
    seen: set[str] = set()
    unnamed, repeated = [], []
    for index, node in enumerate(walk.nodes(model)):
        if not node.name:
            node.name = unique(f"{node.op_type}_{index}")
            unnamed.append(node.name)
        elif node.name in seen:
            node.name = unique(node.name)
            repeated.append(node.name)
        seen.add(node.name)
    found = {"named nodes that had no name": unnamed, "renamed nodes that had the same name": repeated}
    return [f"{what}: {listed(nodes, 3)}" for what, nodes in found.items() if nodes]
