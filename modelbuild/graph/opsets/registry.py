"""The rules, by operator and version.

A rule takes a node across one change of its operator, and returns what stands for the node's outputs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from modelbuild.graph.opsets.node import Node, Tensor

if TYPE_CHECKING:
    from modelbuild.graph.opsets.writer import Writer

Results = Tensor | Sequence[Tensor]
Rule = Callable[[Node, "Writer"], Results]
R = TypeVar("R", bound=Rule)

DOWN: dict[tuple[str, int], Rule] = {}
UP: dict[tuple[str, int], Rule] = {}
RETYPE: dict[str, Rule] = {}


def down(ops: str, version: int) -> Callable[[R], R]:
    """The rule says a node of this version in the opset before it. `ops` are separated by spaces."""
    return _enter(DOWN, [(op, version) for op in ops.split()])


def up(ops: str, version: int) -> Callable[[R], R]:
    """The rule says a node of the version before this one in this one."""
    return _enter(UP, [(op, version) for op in ops.split()])


def retype(ops: str) -> Callable[[R], R]:
    """The rule is for a node whose input types the target's version does not take."""
    return _enter(RETYPE, ops.split())


def _enter(table: dict[Any, Rule], keys: Sequence[Any]) -> Callable[[R], R]:
    def register(rule: R) -> R:
        table.update(dict.fromkeys(keys, rule))
        return rule

    return register
