"""Operators whose axes, sizes or bounds became inputs, or were allowed to be negative."""

from __future__ import annotations

import itertools

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.opsets import versions
from modelbuild.graph.opsets.registry import down, up
from modelbuild.graph.rewriter import Results, Rewriter

_ON_EACH_ELEMENT = {"ReduceL1": "Abs", "ReduceL2": "Abs", "ReduceLogSum": "Log"}
"""What is left of a reduction over no axis."""


@down("Squeeze Unsqueeze", 13)
def axes_to_attribute(node: Node, b: Rewriter) -> Results:
    axes = node.integers("axes", 1)
    if not axes and node.op == "Unsqueeze":
        return node.inputs[0]
    return b.keep(node, node.inputs[:1], axes=axes or None)


@down("ReduceSum", 13)
@down(versions.REDUCTIONS, 18)
def reduction_axes_to_attribute(node: Node, b: Rewriter) -> Results:
    x, given = node.inputs[0], node.input(1)
    axes = None if given and given.shape == [0] else node.integers("axes", 1)
    if axes or not node["noop_with_empty_axes"]:
        return b.keep(node, [x], axes=axes or None, noop_with_empty_axes=None)
    if node.op in _ON_EACH_ELEMENT:
        return b.op(_ON_EACH_ELEMENT[node.op], x)
    return x * x if node.op == "ReduceSumSquare" else x


@up("Squeeze Unsqueeze ReduceSum", 13)
@up(versions.REDUCTIONS, 18)
def axes_to_input(node: Node, b: Rewriter) -> Results:
    return b.keep(node, [node.inputs[0], node["axes"] or None], axes=None)


@down(f"{versions.REDUCTIONS} ReduceSum Squeeze Unsqueeze", 11)
def axes_from_the_front(node: Node, b: Rewriter) -> Results:
    axes = node["axes"]
    if not axes or min(axes) >= 0:
        return b.keep(node)
    rank = node.inputs[0].rank + (len(axes) if node.op == "Unsqueeze" else 0)
    return b.keep(node, axes=sorted(axis % rank for axis in axes))


@down("ArgMax ArgMin Compress Concat Flatten Gather Hardmax LogSoftmax Softmax Split", 11)
def axis_from_the_front(node: Node, b: Rewriter) -> Results:
    axis = node["axis"]
    return b.keep(node, axis=axis + node.inputs[0].rank) if axis and axis < 0 else b.keep(node)


def _slices(node: Node, b: Rewriter, sizes: list[Tensor]) -> list[Tensor]:
    """A Split whose sizes are known only when it runs."""
    edges = list(itertools.accumulate(sizes, initial=b.tensor([0], np.int64)))
    return [b.op("Slice", node.inputs[0], *span, [node["axis"]]) for span in itertools.pairwise(edges)]


@down("Split", 18)
def split_by_count(node: Node, b: Rewriter) -> Results:
    """With `num_outputs` the last part may be shorter. Before 18, the parts must be equal or listed."""
    x, count = node.inputs[0], len(node.outputs)
    if node.input(1):
        return b.keep(node, num_outputs=None)
    if (size := x.fixed(node["axis"])) is None:
        return _slices(node, b, [(b.dims(x, node["axis"]) + (count - 1)) / count] * count)
    part = -(-size // count)
    sizes = [min(part, max(size - part * index, 0)) for index in range(count)]
    return b.keep(node, [x, sizes if size % count else None], num_outputs=None)


@up("Split", 18)
def split_with_count(node: Node, b: Rewriter) -> Results:
    return b.keep(node, num_outputs=None if node.input(1) else len(node.outputs))


@down("Split", 13)
def split_sizes_to_attribute(node: Node, b: Rewriter) -> Results:
    if (sizes := node.input(1)) and sizes.value is None:
        return _slices(node, b, [b.op("Gather", sizes, [index]) for index in range(len(node.outputs))])
    return b.keep(node, node.inputs[:1], split=node.integers("split", 1) or None)


@up("Split", 13)
def split_sizes_to_input(node: Node, b: Rewriter) -> Results:
    return b.keep(node, [node.inputs[0], node["split"] or None], split=None)


@down("Slice", 11)
def slice_axes_from_the_front(node: Node, b: Rewriter) -> Results:
    axes = node.integers("axes", 3)
    if not axes or min(axes) >= 0:
        return b.keep(node)
    positive = np.array(axes, node.inputs[3].elem_type) % node.inputs[0].rank
    return b.keep(node, [*node.inputs[:3], positive, node.input(4)])


@down("Slice", 10)
def slice_bounds_to_attributes(node: Node, b: Rewriter) -> Results:
    x = node.inputs[0]
    starts, ends, axes, steps = (
        node.integers(name, index) for index, name in enumerate(("starts", "ends", "axes", "steps"), 1)
    )
    if not steps or set(steps) == {1}:
        return b.keep(node, [x], starts=starts, ends=ends, axes=axes)
    for index, axis in enumerate(axes or range(len(steps))):
        size = x.size(axis)
        start, end = (node.inputs[which].value[index] for which in (1, 2))
        x = b.op("Gather", x, list(range(size)[max(start, -size) : end : steps[index]]), axis=axis)
    return x


@up("Slice", 10)
def slice_bounds_to_inputs(node: Node, b: Rewriter) -> Results:
    names = ("starts", "ends", "axes")
    return b.keep(node, [node.inputs[0], *(node[name] for name in names)], **dict.fromkeys(names))


@down("TopK", 10)
def k_to_attribute(node: Node, b: Rewriter) -> Results:
    return b.keep(node, node.inputs[:1], k=node.inputs[1].required("K").item())


@up("TopK", 10)
def k_to_input(node: Node, b: Rewriter) -> Results:
    return b.keep(node, [node.inputs[0], [node["k"]]], k=None)
