"""Branches, loops and sequences that constants decide."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial

from modelbuild.api.lazy import gs, np
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

MOST_NODES = 20_000
"""To which one loop may unroll."""


@rewrite("If", early=True, any_shape=True)
def constant_branch(node: Node, b: Rewriter) -> Results:
    """An If whose condition is constant becomes the branch that it takes."""
    condition = node.inputs[0].scalar
    if condition is None:
        return None
    return b.inline(node.attrs["then_branch" if condition else "else_branch"])


@rewrite("Loop", early=True, any_shape=True)
def counted_loop(node: Node, b: Rewriter) -> Results:
    """A Loop whose number of iterations does not depend on the data is unrolled."""
    limit, condition, carried = node.input(0), node.input(1), list(node.inputs[2:])
    scanned = []
    for index in range(limit.required("M").item()) if limit else itertools.count():
        if condition and not condition.required("cond").item():
            break
        inputs = [b.tensor(index, np.int64), b.tensor(True), *carried]
        condition, *results = _iteration(b, node["body"], inputs, index)
        carried, items = results[: len(carried)], results[len(carried) :]
        scanned.append(items)
    if not scanned and len(node.outputs) > len(carried):
        return None  # nothing says what shape an empty scan output has
    return [*carried, *(_stack(b, items, 0) for items in zip(*scanned, strict=True))]


@rewrite("Scan", early=True, any_shape=True)
def counted_scan(node: Node, b: Rewriter) -> Results:
    """A Scan over an axis of fixed size is unrolled."""
    count = node["num_scan_inputs"]
    state, sequences = node.inputs[:-count], node.inputs[-count:]
    axes, backwards = (node[f"scan_input_{key}"] or [0] * count for key in ("axes", "directions"))
    scanned = []
    for index in range(steps := sequences[0].size(axes[0])):
        places = (steps - 1 - index if is_reversed else index for is_reversed in backwards)
        results = _iteration(b, node["body"], [*state, *map(b.gather, sequences, places, axes)], index)
        state, items = results[: len(state)], results[len(state) :]
        scanned.append(items)
    count = len(node.outputs) - len(state)
    axes, backwards = (node[f"scan_output_{key}"] or [0] * count for key in ("axes", "directions"))
    outputs = zip(zip(*scanned, strict=True), axes, backwards, strict=True)
    return (
        [*state, *(_stack(b, items[:: 1 - 2 * back], axis) for items, axis, back in outputs)]
        if steps
        else None
    )


def _iteration(b: Rewriter, body: gs.Graph, inputs: list[Tensor], index: int) -> list[Tensor]:
    if index * max(len(body.nodes), 1) > MOST_NODES:
        raise CannotRewrite(f"it would unroll to more than {MOST_NODES:,} nodes")
    return b.inline(body, inputs)


def _stack(b: Rewriter, items: Sequence[Tensor], axis: int) -> Tensor:
    return b.concat([b.op("Unsqueeze", item, axes=[axis]) for item in items], axis)


@rewrite("ConcatFromSequence", "SequenceAt", "SequenceLength", early=True, any_shape=True)
def sequence(node: Node, b: Rewriter) -> Results:
    """A sequence of known length is replaced by its items."""
    items = _items(b, node.inputs[0])
    if node.op == "SequenceLength":
        return b.tensor(len(items), np.int64)
    if node.op == "SequenceAt":
        return items[node.inputs[1].required("position").item()]()
    tensors = [item() for item in items]
    return _stack(b, tensors, node["axis"]) if node["new_axis"] else b.concat(tensors, node["axis"])


def _items(b: Rewriter, tensor: Tensor) -> list[Callable[[], Tensor]]:
    """Functions that give the items, so that one that is not needed adds no node."""
    edits = []
    while edit := tensor.producer("Identity", "SequenceErase", "SequenceInsert"):
        edits.append(edit)
        tensor = edit.inputs[0]
    source = tensor.producer("SequenceConstruct", "SequenceEmpty", "SplitToSequence")
    if source is None:
        raise CannotRewrite("the length of the sequence is not known")
    items: list[Callable[[], Tensor]] = (
        _parts(b, source) if source.op == "SplitToSequence" else [partial(b.tensor, x) for x in source.inputs]
    )
    for edit in reversed(edits):
        given = edit.input(1 + (edit.op == "SequenceInsert"))
        position = given.required("position").item() if given else None
        if edit.op == "SequenceInsert":
            items.insert(len(items) if position is None else position, partial(b.tensor, edit.inputs[1]))
        elif edit.op == "SequenceErase":
            del items[-1 if position is None else position]
    return items


def _parts(b: Rewriter, split: Node) -> list[Callable[[], Tensor]]:
    x, given, axis = split.inputs[0], split.input(1), split["axis"]
    if not given and not split["keepdims"]:
        return [partial(b.gather, x, index, axis) for index in range(x.size(axis))]
    sizes = given.required("split") if given else np.array(1)
    edges = [0, *np.cumsum(sizes)] if sizes.ndim else range(0, x.size(axis) + sizes, sizes)
    return [partial(b.slice, x, axis, start, stop) for start, stop in itertools.pairwise(edges)]
