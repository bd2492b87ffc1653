"""Operands of different ranks."""

from __future__ import annotations

import math

from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

BROADCASTING = "Add And Div Equal Greater Less Max Mean Min Mul Pow Sub Sum Where".split()  # noqa: SIM905


@rewrite(*BROADCASTING, cleanup=True)
def full_rank(node: Node, b: Rewriter) -> Results:
    """An operand of lower rank is given the result's rank.

    From rank 3 on, the compiler may store the channels last. It reorders only operands of the full rank,
    and how the firmware then broadcasts the others is unknown.
    """
    rank = node.outputs[0].rank
    is_short = [x.rank < rank and math.prod(x.shape) > 1 for x in node.inputs]
    if rank < 3 or not any(is_short):
        return None
    operands = zip(node.inputs, is_short, strict=True)
    return b.like(node, *(_with_rank(b, x, rank) if short else x for x, short in operands))


def _with_rank(b: Rewriter, x: Tensor, rank: int) -> Tensor:
    reshaped = b.reshape(x, [1] * (rank - x.rank) + [*x.shape])
    if x.is_constant and len(x.outputs) == 1 and not x.is_returned:
        # Messages name the user's constant.
        reshaped.name, x.name = x.name, reshaped.name
    return reshaped
