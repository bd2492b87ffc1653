"""Names for new nodes and tensors."""

from __future__ import annotations

from modelbuild.graph import walk
from modelbuild.lazy import onnx


class Names:
    """Hands out names that no node or tensor of the model has."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._counts: dict[str, int] = {}
        self._taken: set[str] = set()
        for graph in walk.graphs(model.graph):
            self._taken.update(each.name for each in (*graph.input, *graph.initializer, *graph.node))
            self._taken.update(name for node in graph.node for name in node.output)

    def unique(self, name: str) -> str:
        """`name`, with a number if it is taken."""
        candidate = name
        while candidate in self._taken:
            self._counts[name] = self._counts.get(name, 0) + 1
            candidate = f"{name}_{self._counts[name]}"
        self._taken.add(candidate)
        return candidate
