"""Gathers, scatters and other ways to pick elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

REDUCTIONS = {"add": "Add", "max": "Max", "min": "Min", "mul": "Mul"}


@rewrite("Gather:negative", "GatherElements:negative", "GatherND:negative")
def negative_index(node: Node, b: Rewriter) -> Results:
    """A constant index that counts from the end is counted from the start."""
    x, indices = node.inputs[0], node.inputs[1].value
    if indices is None or not (indices < 0).any():
        return None
    if node.op == "GatherND":
        sizes = x.shape[node.attrs.get("batch_dims", 0) :][: indices.shape[-1]]
    else:
        sizes = x.shape[node.attrs.get("axis", 0)]
    return b.like(node, x, np.asarray(indices % sizes, np.int64))


@rewrite("GatherND:constant")
def gather_rows(node: Node, b: Rewriter) -> Results:
    """A GatherND with constant indices, as in torch's adaptive pools, becomes a Gather of rows."""
    x, indices = node.inputs
    indexed = x.shape[: node.attrs.get("batch_dims", 0) + indices.required("indices").shape[-1]]
    rows = b.like(node, np.arange(math.prod(indexed)).reshape(indexed), indices).required("indices")
    return b.reshape(b.gather(b.reshape(x, [math.prod(indexed), -1]), rows.ravel(), 0), node.outputs[0].shape)


@rewrite("ScatterElements:reduction", "ScatterND", early=True)
def scatter(node: Node, b: Rewriter) -> Results:
    """ScatterND, which slice assignment exports as, becomes Concat and Gather; so does a reducing scatter.

    1. Constant indices that pick whole slices along one axis gather along that axis.
    2. Other constant indices gather from the flattened data.
    3. ScatterND with computed indices becomes ScatterElements, unless it reduces.
    """
    data, indices, updates = node.inputs
    combine = REDUCTIONS.get(node.attrs.get("reduction", "none"))
    places = indices.value
    if places is None:
        return _computed(b, data, indices, updates) if node.op == "ScatterND" and not combine else None
    if node.op == "ScatterElements":
        if not combine and (places >= 0).all():
            return None
        grid = np.indices(places.shape)
        grid[node.attrs.get("axis", 0)] = places
        places = np.moveaxis(grid, 0, -1)
    indexed = data.shape[: places.shape[-1]]
    places = places.reshape(-1, len(indexed)) % indexed
    if (found := _slices(places, indexed)) is not None:
        axis, chosen = found
        target = data
    else:
        axis, chosen = 0, np.ravel_multi_index(tuple(places.T), indexed)
        target = b.reshape(data, [math.prod(indexed), -1])
    updates = b.reshape(updates, [*target.shape[:axis], len(chosen), *target.shape[axis + 1 :]])
    return b.reshape(_assign(b, target, updates, chosen, axis, combine), data.shape)


def _slices(places: np.ndarray, sizes: Sequence[int]) -> tuple[int, np.ndarray] | None:
    """The axis and the positions on it, if `places` lists just those whole slices, in order."""
    for axis in range(len(sizes)):
        others = math.prod(sizes) // sizes[axis]
        if len(places) % others == 0:
            shape = [*sizes[:axis], len(places) // others, *sizes[axis + 1 :]]
            chosen = np.moveaxis(places[:, axis].reshape(shape), axis, -1).reshape(others, -1)[0]
            grid = np.indices(shape)
            grid[axis] = chosen[grid[axis]]
            if np.array_equal(grid.reshape(len(sizes), -1).T, places):
                return axis, chosen
    return None


def _assign(
    b: Rewriter, data: Tensor, updates: Tensor, chosen: np.ndarray, axis: int, combine: str | None
) -> Tensor:
    size, pending = data.shape[axis], np.arange(len(chosen))
    while len(pending):
        # An assignment takes one round. A reduction takes one for each time that a position repeats.
        now = pending[np.sort(np.unique(chosen[pending], return_index=True)[1])] if combine else pending
        fresh = updates
        if combine:
            fresh = b.op(combine, b.gather(data, chosen[now], axis), b.gather(updates, now, axis))
        sources = np.arange(size)
        sources[chosen[now]] = size + np.arange(len(now))
        data = b.gather(b.concat([data, fresh], axis), sources, axis)
        pending = np.setdiff1d(pending, now)
    return data


def _computed(b: Rewriter, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    depth = indices.shape[-1]
    columns = b.reshape(indices, [-1, depth])
    flat = b.slice(columns, 1, 0, 1)
    for axis in range(1, depth):
        flat = flat * data.shape[axis] + b.slice(columns, 1, axis, axis + 1)
    rows = b.reshape(updates, [columns.shape[0], -1])
    table = b.reshape(data, [-1, rows.shape[1]])
    return b.reshape(b.op("ScatterElements", table, b.expand(flat, rows.shape), rows, axis=0), data.shape)


@rewrite("Compress", any_shape=True)
def compress(node: Node, b: Rewriter) -> Results:
    """Compress with a constant condition becomes Gather."""
    x, axis, chosen = node.inputs[0], node["axis"], np.flatnonzero(node.inputs[1].required("condition"))
    return b.gather(b.reshape(x, [-1]) if axis is None else x, chosen, (axis or 0) % x.rank)


@rewrite("OneHot", any_shape=True)
def one_hot(node: Node, b: Rewriter) -> Results:
    """OneHot becomes a comparison with each position."""
    indices, depth = b.cast(node.inputs[0], np.int32), int(node.inputs[1].required("depth").item())
    axis = node["axis"] % (indices.rank + 1)
    places = np.arange(depth, dtype=np.int32).reshape(-1, *[1] * (indices.rank - axis))
    indices = b.op("Unsqueeze", indices, axes=[axis])
    is_hot = b.op("Or", b.op("Equal", indices, places), b.op("Equal", indices, places - depth))
    return b.op("Where", is_hot, b.gather(node.inputs[2], 1, 0), b.gather(node.inputs[2], 0, 0))


@rewrite("ReverseSequence")
def reverse_sequence(node: Node, b: Rewriter) -> Results:
    """ReverseSequence with constant lengths becomes Gather."""
    x = node.inputs[0]
    places = np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2])
    for row, length in zip(
        places.T if node["batch_axis"] else places, node.inputs[1].required("sequence_lens"), strict=True
    ):
        row[:length] = row[:length][::-1].copy()
    return b.reshape(b.gather(b.reshape(x, [places.size, -1]), places.ravel(), 0), x.shape)


@rewrite("Split", "Split:empty")
def split(node: Node, b: Rewriter) -> Results:
    """A Split becomes Slices. QNN gives zeros for a part of some, as in a GRU."""
    sizes = [output.shape[node["axis"]] for output in node.outputs]
    spans = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    is_lacked = 0 in sizes or "Split" in b.lacks
    return [b.slice(node.inputs[0], node["axis"], *span) for span in spans] if is_lacked else None


@rewrite("NonMaxSuppression:center", any_shape=True)
def corner_boxes(node: Node, b: Rewriter) -> Results:
    """NonMaxSuppression is given corners in place of centres and sizes."""
    if not node["center_point_box"]:
        return None
    centres, halves = b.slice(node.inputs[0], 2, 0, 2), b.slice(node.inputs[0], 2, 2, 4) * 0.5
    return b.like(
        node, b.concat([centres - halves, centres + halves], 2), *node.inputs[1:], center_point_box=None
    )


@rewrite("Pad:irregular")
def pad_as_concat(node: Node, b: Rewriter) -> Results:
    """A Pad becomes Slice and Concat. Left alone: zeros or a mirror around an image that a Conv reads."""
    x, pads, fill, axes = node.inputs[0], node.inputs[1].required("pads"), node.input(2), node.input(3)
    widths, mode = np.zeros((x.rank, 2), int), node["mode"]
    widths[slice(None) if axes is None else axes.required("axes")] = pads.reshape(2, -1).T
    fill = b.tensor(np.zeros((), x.dtype)) if fill is None else fill
    is_around_image = x.rank == 4 and not widths[:2].any() and widths.min() >= 0
    is_plain = mode == "reflect" or (mode == "constant" and fill.scalar == 0)
    if is_around_image and is_plain and all(reader.op == "Conv" for reader in node.outputs[0].outputs):
        return None
    for axis in map(int, np.flatnonzero(widths.any(axis=1))):
        x = b.slice(x, axis, max(-widths[axis, 0], 0), x.shape[axis] + min(widths[axis, 1], 0))
        added = np.maximum(widths[axis], 0)
        if mode == "constant":
            before, after = (b.expand(fill, [*x.shape[:axis], n, *x.shape[axis + 1 :]]) for n in added)
            x = b.concat([before, x, after], axis)
        else:
            places = np.pad(np.arange(x.shape[axis]), added, mode)
            runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
            x = b.concat([b.slice(x, axis, run[0], run[-1] + 1) for run in runs], axis)
    return x
