"""Branches, loops and sequences that constants decide."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite


@rewrite("If", early=True, any_shape=True)
def constant_branch(node: Node, b: Rewriter) -> Results:
    """An If whose condition is constant becomes the branch that it takes."""
    condition = node.inputs[0].scalar
    if condition is None:
        return None
    return b.inline(node.attrs["then_branch" if condition else "else_branch"])


@rewrite("SequenceAt", early=True, any_shape=True)
def sequence(node: Node, b: Rewriter) -> Results:
    """An item of a sequence, at a constant position, is taken from the tensor that was split or listed."""
    position, source = (
        node.inputs[1].scalar,
        node.inputs[0].producer("SequenceConstruct", "SplitToSequence"),
    )
    if position is None or source is None:
        return None
    if source.op == "SequenceConstruct":
        return source.inputs[position]
    x, given, axis = source.inputs[0], source.input(1), source.attrs.get("axis", 0)
    sizes = np.array(1) if given is None else given.value
    if sizes is None or not x.is_static:
        return None
    if given is None and not source.attrs.get("keepdims", 1):
        return b.gather(x, position, axis)
    starts = np.cumsum(sizes) - sizes if sizes.ndim else range(0, x.shape[axis], sizes)
    return b.slice(x, axis, starts[position], starts[position] + (sizes[position] if sizes.ndim else sizes))
