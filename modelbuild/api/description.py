"""A model file in the terms that all its formats share."""

from __future__ import annotations

import fnmatch
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.port import Port

SHOWN = 8
"""Elements up to which a constant's values are listed."""


@dataclass(frozen=True)
class TensorInfo(Port):
    """A tensor as a node reads or writes it. An absent optional input has no name."""

    constant: bool = False
    value: Any = None
    """The values of a small constant."""
    quantization: dict[str, Any] | None = None


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    attributes: dict[str, Any]
    within: str | None = None
    """The subgraph or function that holds it."""


@dataclass(frozen=True)
class Description:
    """What a format does not record is None."""

    kind: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    facts: dict[str, Any] = field(default_factory=dict)
    """What only this format has, such as the opset."""
    nodes: list[Node] | None = None
    parameters: int | None = None
    """The number of elements in all constants."""
    records_shapes: bool = True
    """Whether the format gives inner tensors a shape."""

    def summary(self) -> dict[str, Any]:
        """As `inspect --json` prints it."""
        counts = Counter(node.op for node in self.nodes or ())
        operators = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
        return {
            "kind": self.kind,
            **self.facts,
            "inputs": list(map(plain, self.inputs)),
            "outputs": list(map(plain, self.outputs)),
            "operators": None if self.nodes is None else operators,
            "parameters": self.parameters,
            "unknown_shapes": None
            if (unknown := self.unknown_shapes()) is None
            else list(map(plain, unknown)),
        }

    def unknown_shapes(self) -> list[Port] | None:
        """The computed tensors with a size that is neither fixed nor named by an input."""
        if self.nodes is None or not self.records_shapes:
            return None
        named = {dim for port in self.inputs for dim in port.shape or () if isinstance(dim, str)}
        return [
            tensor
            for node in self.nodes
            for tensor in node.outputs
            if tensor.name
            and (
                tensor.shape is None or not all(isinstance(dim, int) or dim in named for dim in tensor.shape)
            )
        ]

    def select(self, ops: Sequence[str], names: Sequence[str]) -> list[Node]:
        """The nodes of any of `ops`, whose own name or that of a tensor fits any of the globs `names`."""
        if self.nodes is None:
            raise BuildError(
                "a blob does not record its nodes. Build with `keep_ir: true`, and inspect that IR."
            )
        nodes = self.nodes
        if ops:
            nodes = [node for node in nodes if node.op.lower() in map(str.lower, ops)]
            if not nodes:
                hint = closest(ops[0], (node.op for node in self.nodes))
                raise BuildError(f'no node has the operator "{ops[0]}". {hint}')
        found = [node for node in nodes if not names or any(_fits(name, names) for name in _names(node))]
        if names and not found:
            hint = closest(names[0], (name for node in nodes for name in _names(node)))
            raise BuildError(f'no such node or tensor is named "{names[0]}". {hint}')
        return found


def _names(node: Node) -> list[str]:
    return list(filter(None, [node.name, *(each.name for each in node.inputs + node.outputs)]))


def _fits(name: str, patterns: Sequence[str]) -> bool:
    """A name may hold brackets, so it fits itself too."""
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def elements(tensors: Iterable[Port]) -> int:
    return sum(math.prod(dim if isinstance(dim, int) else 0 for dim in each.shape or ()) for each in tensors)


def plain(data: Any) -> Any:
    """As strict JSON, which has no infinity and no NaN. A tensor's fields that say nothing are left out."""
    if isinstance(data, Node):
        return plain({name: value for name, value in vars(data).items() if value is not None})
    if isinstance(data, Port):
        fields = asdict(data).items()
        return plain(
            {k: v for k, v in fields if k == "shape" or (v is not None and (k, v) != ("constant", False))}
        )
    if isinstance(data, dict):
        return {key: plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(plain, data))
    if isinstance(data, float):
        # Nearly all are float32, whose further digits are noise.
        return float(f"{data:.7g}") if math.isfinite(data) else str(data)
    return data.decode(errors="replace") if isinstance(data, bytes) else data
