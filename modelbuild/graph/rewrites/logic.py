"""Comparisons and logic, in fewer operators."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite


@rewrite("Greater:integer", "GreaterOrEqual", "Less:integer", "LessOrEqual")
def comparison(node: Node, b: Rewriter) -> Results:
    """Comparisons become strict ones on floats, and Equal.

    Integers stay integers, since FP16 cannot tell 2049 from 2048: a <= b is Min(a, b) == a.
    """
    small, large = node.inputs if node.op.startswith("Less") else node.inputs[::-1]
    is_strict = not node.op.endswith("Equal")
    if small.kind == "f" and is_strict:
        return None
    if is_strict:
        return b.op("Not", b.op("Equal", b.op("Min", large, small), large))
    return b.op("Equal", b.op("Min", small, large), small)


@rewrite("Cast:bool", "Or", "Xor")
def logic(node: Node, b: Rewriter) -> Results:
    """Or and Xor become And, Not and Equal, and a cast to bool becomes x != 0.

    A Myriad X holds a bool as an int32 and casts by truncating, so 0.5 would be false and 5 stay 5.
    """
    if node.op == "Or":
        return b.op("Not", b.op("And", *(b.op("Not", x) for x in node.inputs)))
    if node.op == "Xor":
        return b.op("Not", b.op("Equal", *(b.cast(x, np.int32) for x in node.inputs)))
    if node.outputs[0].kind == "b":
        return b.op("Not", b.op("Equal", node.inputs[0], 0))
    return None


@rewrite("IsNaN", any_shape=True)
def is_nan(node: Node, b: Rewriter) -> Results:
    """IsNaN, with which torch guards attention, becomes x != x."""
    return b.op("Not", b.op("Equal", node.inputs[0], node.inputs[0]))
