"""Gathers, scatters, masks and the index of a maximum."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import END, CannotRewrite, Node, Tensor
from modelbuild.graph.opsets import signature
from modelbuild.graph.opsets.registry import down, retype, up
from modelbuild.graph.rewriter import Results, Rewriter

_COMBINE = {"add": "Add", "mul": "Mul", "max": "Max", "min": "Min"}
_MOST_REPEATS = 64
"""How often a scatter with a reduction may name one index: each repeat takes a scatter of its own."""


@down("ArgMax ArgMin", 12)
def last_index(node: Node, b: Rewriter) -> Results:
    x, axis = node.inputs[0], node["axis"]
    if not node["select_last_index"]:
        return b.keep(node, select_last_index=None)
    (index,) = b.keep(node, [b.op("Slice", x, [-1], [-END], [axis], [-1])], select_last_index=None)
    return b.dim(x, axis) - 1 - index


def _positions(b: Rewriter, x: Tensor, axis: int) -> Tensor:
    return b.op("Range", 0, b.dim(x, axis), 1)


@down("Trilu", 14)
def trilu(node: Node, b: Rewriter) -> Results:
    """Selected, not multiplied: attention masks hold infinities."""
    x = node.inputs[0]
    diagonal = b.op("Unsqueeze", _positions(b, x, -2), axes=[1]) + (node.input(1) or 0)
    dropped = b.op("Less" if node["upper"] else "Greater", _positions(b, x, -1), diagonal)
    if x.kind == "b":
        return b.op("And", b.op("Not", dropped), x)
    return b.op("Where", dropped, 0, x)


@down("GatherND", 12)
def gather_by_batch(node: Node, b: Rewriter) -> Results:
    """Each index gets its own position in the batch as a prefix."""
    data, indices = node.inputs
    prefixes = []
    for axis in range(node["batch_dims"]):
        others = [other for other in range(indices.rank) if other != axis]
        shape = b.op("Concat", b.dims(indices, *range(indices.rank - 1)), [1], axis=0)
        prefixes.append(b.op("Expand", b.op("Unsqueeze", _positions(b, indices, axis), axes=others), shape))
    if prefixes:
        indices = b.op("Concat", *prefixes, b.cast(indices, np.int64), axis=-1)
    return b.keep(node, [data, indices], batch_dims=None)


@down("ScatterND ScatterElements", 29)
def scatter_without_mean(node: Node, b: Rewriter) -> Results:
    if node["reduction"] == "mean":
        raise CannotRewrite("reduction=mean needs opset 29")
    return b.keep(node)


@retype("GatherND ScatterND")
def with_wide_indices(node: Node, b: Rewriter) -> Results:
    data, indices, *updates = node.inputs
    if indices.elem_type != np.int32:
        raise CannotRewrite(signature.type_problem(node))
    return b.keep(node, [data, b.cast(indices, np.int64), *updates])


@down("ScatterND ScatterElements", 18)
def scatter_without_extremes(node: Node, b: Rewriter) -> Results:
    return _scatter_in_rounds(node, b) if node["reduction"] in ("max", "min") else b.keep(node)


@down("ScatterND ScatterElements", 16)
def scatter_without_reduction(node: Node, b: Rewriter) -> Results:
    return b.keep(node, reduction=None) if node["reduction"] == "none" else _scatter_in_rounds(node, b)


def _scatter_in_rounds(node: Node, b: Rewriter) -> Tensor:
    """Gather, combine and scatter back, in rounds within which no index repeats."""
    data, given, updates = node.inputs
    if (indices := given.value) is None:
        raise CannotRewrite(f"reduction={node['reduction']} can be lowered only with constant indices")
    if node.op == "ScatterElements":
        coordinates = np.indices(indices.shape)
        coordinates[node["axis"]] = indices
        indices = np.moveaxis(coordinates, 0, -1)
    leading = indices.ndim - 1
    indices = indices.reshape(-1, indices.shape[-1]).astype(np.int64)
    if indices.min(initial=0) < 0:
        indices = indices % [data.size(axis) for axis in range(indices.shape[1])]
    rest = b.op("Slice", b.op("Shape", updates), [leading], [END])
    updates = b.op("Reshape", updates, b.op("Concat", [len(indices)], rest, axis=0))
    left = np.arange(len(indices))
    if np.unique(indices, axis=0, return_counts=True)[1].max(initial=0) > _MOST_REPEATS:
        raise CannotRewrite(f"it reduces more than {_MOST_REPEATS} updates into one place")
    while left.size:
        first = np.unique(indices[left], axis=0, return_index=True)[1]
        rows, left = left[first], np.delete(left, first)
        old, new = b.op("GatherND", data, indices[rows]), b.op("Gather", updates, rows.astype(np.int64))
        data = b.op("ScatterND", data, indices[rows], b.op(_COMBINE[node["reduction"]], old, new))
    return data


@up("Scatter", 11)
def scatter_renamed(node: Node, b: Rewriter) -> Results:
    return b.op("ScatterElements", *node.inputs, **node.attrs)


@down("ScatterElements", 11)
def scatter_under_old_name(node: Node, b: Rewriter) -> Results:
    if b.opset < 9:
        raise CannotRewrite("the operator first appears in opset 9")
    data, indices, updates = node.inputs
    axis = node["axis"] % data.rank
    return b.add(
        "Scatter", 10, [data, _from_the_front(b, indices, b.dim(data, axis)), updates], {"axis": axis}
    )


@down("OneHot", 11)
def one_hot_from_the_front(node: Node, b: Rewriter) -> Results:
    indices, depth, values = node.inputs
    axis = node["axis"] if node["axis"] >= -1 else node["axis"] + indices.rank + 1
    whole = indices if indices.kind in "iu" else b.cast(indices, np.int64)
    moved = _from_the_front(b, whole, depth)
    # What is negative still was out of range, and must stay so.
    moved = b.op("Where", b.op("Less", moved, 0), b.cast(depth, whole.elem_type), moved)
    return b.keep(node, [b.cast(moved, indices.elem_type), depth, values], axis=axis)


def _from_the_front(b: Rewriter, indices: Tensor, size: Tensor) -> Tensor:
    """Before opset 11, an index may not be negative."""
    return indices + b.cast(b.op("Less", indices, 0), indices.elem_type) * b.cast(size, indices.elem_type)


@down("TensorScatter", 24)
def tensor_scatter(node: Node, b: Rewriter) -> Results:
    cache, update, starts = node.inputs[0], node.inputs[1], node.input(2)
    axis = node["axis"] % cache.rank
    places = b.reshape(_positions(b, update, axis), [-1] + [1] * (cache.rank - 1 - axis))
    if starts:
        places = places + b.reshape(starts, [-1] + [1] * (cache.rank - 1))
    if node["mode"] == "circular":
        places = b.op("Mod", places, b.dim(cache, axis))
    return b.op("ScatterElements", cache, b.op("Expand", places, b.op("Shape", update)), update, axis=axis)
