"""The opset rules, by operator and version. Each takes a node across one change of its operator."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from modelbuild.graph.rewriter import Rule

R = TypeVar("R", bound=Rule)

DOWN: dict[tuple[str, int], Rule] = {}
UP: dict[tuple[str, int], Rule] = {}
RETYPE: dict[str, Rule] = {}


def down(ops: str, version: int) -> Callable[[R], R]:
    """Downgrades a node from this opset to the previous one. `ops` are separated by spaces."""
    return _register(DOWN, [(op, version) for op in ops.split()])


def up(ops: str, version: int) -> Callable[[R], R]:
    """Upgrades a node from the previous opset to this one."""
    return _register(UP, [(op, version) for op in ops.split()])


def retype(ops: str) -> Callable[[R], R]:
    """Rewrites a node whose input types the target opset does not take."""
    return _register(RETYPE, ops.split())


def _register(table: dict[Any, Rule], keys: Sequence[Any]) -> Callable[[R], R]:
    def register(rule: R) -> R:
        table.update(dict.fromkeys(keys, rule))
        return rule

    return register
