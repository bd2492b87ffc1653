"""What a rewrite is: a function from one node to the tensors that stand for its outputs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import onnx_graphsurgeon as gs

if TYPE_CHECKING:
    from modelbuild.targets.myriad.legalize.emitter import Emitter

Replacement: TypeAlias = gs.Tensor | Sequence[gs.Tensor] | None
"""None leaves the node as it is. A rewrite decides that before it emits anything."""


@dataclass(frozen=True, eq=False)
class Rule:
    """A rewrite. It is named for its file, whose docstring's first line goes into the manifest."""

    apply: Callable[[gs.Node, Emitter], Replacement]
    ops: frozenset[str]
    any_opset: bool
    any_shape: bool
    tidies: bool

    @property
    def name(self) -> str:
        return self.apply.__module__.rpartition(".")[2]

    @property
    def summary(self) -> str:
        return (sys.modules[self.apply.__module__].__doc__ or "").partition("\n")[0]


def rule(
    *ops: str, any_opset: bool = False, any_shape: bool = False, tidies: bool = False
) -> Callable[[Callable[[gs.Node, Emitter], Replacement]], Rule]:
    """Declare a rewrite of these operators, or of all if none is named. Those of all are tried first.

    any_opset: it reads and emits only what means the same from opset 12 on, and so also runs before lowering.
    any_shape: it is also offered nodes whose shapes depend on the data.
    tidies:    it only saves stages. It is tried before the others.
    """
    return lambda apply: Rule(apply, frozenset(ops), any_opset, any_shape, tidies)
