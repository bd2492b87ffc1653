"""The option `nodes`, which selects nodes by operator and by name."""

from __future__ import annotations

import fnmatch
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from modelbuild.api.errors import BuildError, closest, listed
from modelbuild.api.lazy import onnx
from modelbuild.api.options import Many, Options
from modelbuild.graph import walk

Node = Any
"""An ONNX node, or onnx-graphsurgeon's."""


class Selection(Options):
    """Nodes, in subgraphs too. With both keys, a node must match both."""

    op: Many[str] = []
    """Operators, such as `Conv`."""
    name: Many[str] = []
    """Names or globs. A node with no name goes by that of its first output."""

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.op and not self.name:
            raise ValueError("give `op`, `name` or both")
        return self

    def find(self, model: onnx.ModelProto) -> Selected:
        """Fails if nothing is selected, if a name matches nothing, or if an operator is misspelt."""
        nodes = list(walk.nodes(model))
        present = {node.op_type for node in nodes}
        for index, op in enumerate(self.op):
            if op not in present and not onnx.defs.has(op):
                raise BuildError(
                    f'no node has the operator "{op}". {closest(op, present)}', _key("op", index)
                )
        if self.op and present.isdisjoint(self.op):
            there = listed(sorted(present), 60)
            raise BuildError(f"no node is a {' or '.join(self.op)}. There are: {there}.", ("nodes", "op"))
        candidates = [node for node in nodes if not self.op or node.op_type in self.op]
        labels = {label(node) for node in candidates}
        named: set[str] = set()
        for index, pattern in enumerate(self.name):
            # A name may hold brackets, so it is first taken as it is.
            matches = (
                [pattern] if pattern in labels else [x for x in labels if fnmatch.fnmatchcase(x, pattern)]
            )
            if not matches:
                kind = f"{' or '.join(self.op)} node" if self.op else "node"
                hint = f"To select by operator, write `op: {pattern}`." if pattern in present else ""
                message = f'no {kind} is named "{pattern}".\n{hint or closest(pattern, labels)}'
                raise BuildError(message, _key("name", index))
            named.update(matches)
        return Selected(_identity(node) for node in candidates if not self.name or label(node) in named)


class Selected(frozenset[tuple[str, ...]]):
    """Selected nodes, which are known again in any form of the graph."""

    def has(self, node: Node) -> bool:
        return _identity(node) in self


def label(node: Node) -> str:
    """What a recipe and a message call the node."""
    return node.name or next((name for name in _identity(node)[2:] if name), "")


def _identity(node: Node) -> tuple[str, ...]:
    if isinstance(node, onnx.NodeProto):
        return (node.op_type, node.name, *node.output)
    return (node.op, node.name, *(tensor.name for tensor in node.outputs))


def _key(field: str, index: int) -> tuple[str | int, ...]:
    return ("nodes", field, index)


def _by_name(value: Any) -> Any:
    return {"name": value} if isinstance(value, str | list) else value


Nodes = Annotated[Selection, BeforeValidator(_by_name, json_schema_input_type=Selection | str | list[str])]
"""A selection, or names alone."""
