"""Picking and repeating elements. ncnn can only crop, join and tile."""

from __future__ import annotations

import math

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.targets.ncnn.rewrites import batch

MOST_CROPS = 64
"""Above this, a product with a matrix of zeros and ones picks the elements."""
LARGEST_MATRIX = 2**24


@rewrite("Slice")
def strided_slice(node: Node, b: Rewriter) -> Results:
    """A Slice becomes crops of one axis each; a step is an axis of its own, of which one item is kept."""
    x = node.inputs[0]
    starts, ends = (node.inputs[index].required("bounds").tolist() for index in (1, 2))
    axes = [axis % x.rank for axis in node.integers("axes", 3) or range(len(starts))]
    steps = node.integers("steps", 4) or [1] * len(starts)
    is_plain = steps == [1] and node.input(4) and 0 <= starts[0] < ends[0] <= x.shape[axes[0]]
    if is_plain and batch.is_inner(x, axes) and node.integers("axes", 3) == axes:
        return None
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = x.shape[axis]
        x = picked(b, x, axis, np.arange(size)[max(start, -size) : end : step])
    return x


@rewrite("Gather")
def constant_gather(node: Node, b: Rewriter) -> Results:
    """A Gather with constant indices becomes crops, or a product with a matrix of zeros and ones."""
    x, axis = node.inputs[0], node["axis"] % node.inputs[0].rank
    indices = node.inputs[1].required("indices").ravel() % x.shape[axis]
    return b.reshape(picked(b, x, axis, indices), node.outputs[0].shape)


@rewrite("GatherElements", "GatherND")
def flat_gather(node: Node, b: Rewriter) -> Results:
    """GatherElements and GatherND with constant indices become a Gather from the flattened tensor."""
    x, indices = node.inputs
    indices.required("indices")
    places = b.like(node, np.arange(math.prod(x.shape)).reshape(x.shape), indices)
    return b.op("Gather", b.reshape(x, [-1]), places)


def picked(b: Rewriter, x: Tensor, axis: int, indices: np.ndarray) -> Tensor:
    size, count = x.shape[axis], len(indices)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
    first, step = int(indices[0]), int(indices[1] - indices[0]) if count > 1 else 1
    if step > 1 and count > 2 and (np.diff(indices) == step).all():
        start = min(first, size - count * step)
        if start < 0:
            return b.concat([picked(b, x, axis, indices[:-1]), picked(b, x, axis, indices[-1:])], axis)
        blocks = b.reshape(
            batch.cropped(b, x, axis, start, start + count * step), [*before, count, step, *after]
        )
        return b.reshape(
            batch.cropped(b, blocks, axis + 1, first - start, first - start + 1), [*before, count, *after]
        )
    if count > size and count % size == 0 and (indices == np.arange(count) // (count // size)).all():
        spread = batch.repeated(b, b.reshape(x, [*before, size, 1, *after]), axis + 1, count // size)
        return b.reshape(spread, [*before, count, *after])
    if len(runs) <= MOST_CROPS:
        return b.concat([batch.cropped(b, x, axis, int(run[0]), int(run[-1]) + 1) for run in runs], axis)
    if size * count > LARGEST_MATRIX:
        raise CannotRewrite("it picks too many scattered elements")
    return b.mix(x, axis, np.equal.outer(np.arange(size), indices))


@rewrite("Expand", "Tile")
def tile(node: Node, b: Rewriter) -> Results:
    """Expand and Tile become an Expand for each axis."""
    shape = node.outputs[0].shape
    x = b.reshape(node.inputs[0], [1] * (len(shape) - node.inputs[0].rank) + node.inputs[0].shape)
    axes = [axis for axis, size in enumerate(shape) if size != x.shape[axis]]
    is_plain = node.inputs[0].rank == len(shape) and node.integers("shape", 1) == shape
    if node.op == "Expand" and batch.is_inner(node.inputs[0], axes) and is_plain:
        return None
    for axis in axes:
        x = batch.repeated(b, x, axis, shape[axis] // x.shape[axis])
    return x


@rewrite("Pad")
def pad(node: Node, b: Rewriter) -> Results:
    """A Pad of anything but an image's height and width becomes crops and a Concat."""
    x, given, mode = node.inputs[0], node.input(2), node["mode"]
    widths = node.inputs[1].required("pads").reshape(2, -1).T
    fill = 0 if given is None else given.scalar
    is_image = x.rank == 4 and batch.is_inner(x, []) and not widths[:2].any() and widths.min() >= 0
    if is_image and fill is not None and abs(fill) < 1e30:
        is_explicit = "mode" in node.attrs and (given or mode != "constant")
        return None if is_explicit else b.like(node, x, node.inputs[1], float(fill), mode=mode)
    for axis, (before, after) in enumerate(widths.tolist()):
        kept = np.arange(max(-before, 0), x.shape[axis] + min(after, 0))
        added = max(before, 0), max(after, 0)
        if mode != "constant":
            x = picked(b, x, axis, np.pad(kept, added, mode))
        elif before or after:
            filler = given or b.tensor(0, np.float32)
            sides = [b.expand(filler, [*x.shape[:axis], width, *x.shape[axis + 1 :]]) for width in added]
            x = b.concat([sides[0], *([picked(b, x, axis, kept)] if len(kept) else []), sides[1]], axis)
    return x


@rewrite("DepthToSpace", "SpaceToDepth")
def block_shuffle(node: Node, b: Rewriter) -> Results:
    """DepthToSpace in TensorFlow's order, and SpaceToDepth, become transposes."""
    x, block = node.inputs[0], node["blocksize"]
    n, c, h, w = x.shape
    if node.op == "SpaceToDepth":
        sizes, perm = [n, c, h // block, block, w // block, block], [0, 3, 5, 1, 2, 4]
    elif node["mode"] == "DCR":
        sizes, perm = [n, block, block, -1, h, w], [0, 3, 4, 1, 5, 2]
    else:
        return None
    return b.reshape(b.transpose(b.reshape(x, sizes), perm), node.outputs[0].shape)
