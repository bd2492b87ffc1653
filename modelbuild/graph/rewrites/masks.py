"""Attention masks that FP16 cannot hold."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.float16 import LARGEST, MASKS
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

MASK = 10000
"""Its exponential is 0, and several masks can be added to a score without overflow."""
SATURATING = ("ArgMax", "Exp", "MaxPool", "ReduceMax", "Sigmoid", "Softmax")
PASSING = (
    *("Add", "Cast", "Div", "Max", "Mul", "Neg", "Sub", "Where"),
    *(
        "Concat",
        "Expand",
        "Flatten",
        "Gather",
        "Reshape",
        "Slice",
        "Squeeze",
        "Tile",
        "Transpose",
        "Unsqueeze",
    ),
)


@rewrite(*MASKS)
def mask(node: Node, b: Rewriter) -> Results:
    """A mask beyond FP16, such as -1e9 or -inf, becomes -10000 where only a softmax or the like reads it.

    Left as it is, it would be infinite, and 0 * inf or inf - inf is NaN. Any other constant beyond FP16
    is part of the result, and stays for the FP16 simulation to name.
    """
    if not any(map(_is_huge, node.inputs)) or not _is_only_a_mask(b):
        return None
    return b.like(node, *(_tamed(x.value) if _is_huge(x) else x for x in node.inputs))


def _is_huge(tensor: Tensor) -> bool:
    return tensor.value is not None and tensor.kind == "f" and bool((abs(tensor.value) > LARGEST).any())


def _tamed(values: np.ndarray) -> np.ndarray:
    return np.where(abs(values) > LARGEST, np.sign(values) * MASK, values)


def _is_only_a_mask(b: Rewriter) -> bool:
    """Whether every path from the user's node ends in an operator that cannot tell -10000 from -inf."""
    pending, seen = list(b.origin.outputs), set()
    while pending:
        tensor = pending.pop()
        if tensor.is_returned:
            return False
        for reader in tensor.outputs:
            if reader.op in PASSING and id(reader) not in seen:
                seen.add(id(reader))
                pending += reader.outputs
            elif reader.op not in (*PASSING, *SATURATING, "Shape"):
                return False
    return True
