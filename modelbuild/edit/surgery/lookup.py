"""Checking that the model has the tensors that a step names."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from modelbuild.api.errors import BuildError, Key, closest, listed
from modelbuild.api.lazy import onnx
from modelbuild.graph import walk
from modelbuild.graph.names import defined, everywhere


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
