"""GridSample, AffineGrid, DeformConv and RoiAlign."""

from __future__ import annotations

import itertools
from functools import reduce
from typing import Any

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.opsets import resample
from modelbuild.graph.opsets.registry import down, up
from modelbuild.graph.rewriter import Results, Rewriter
from modelbuild.graph.window import Window

_NEW_MODES = {"bilinear": "linear", "bicubic": "cubic"}
_OLD_MODES = {new: old for old, new in _NEW_MODES.items()}


@down("RoiAlign", 16)
def roi_align_without_shift(node: Node, b: Rewriter) -> Results:
    if node["coordinate_transformation_mode"] == "half_pixel":
        # Shifting the boxes is not enough: the older operator also widens each to a whole pixel.
        raise CannotRewrite("half_pixel coordinates need opset 16")
    return b.keep(node, coordinate_transformation_mode=None)


@up("RoiAlign", 16)
def roi_align_as_before(node: Node, b: Rewriter) -> Results:
    return b.keep(node, coordinate_transformation_mode="output_half_pixel")


@down("AffineGrid", 20)
def affine_grid(node: Node, b: Rewriter) -> Results:
    """Each column of `theta` times the coordinates along its axis, summed by broadcasting."""
    theta, size = node.inputs
    spatial = size.size(0) - 2 if size.fixed(0) else theta.size(1)
    columns = b.op("Unsqueeze", theta, axes=list(range(1, spatial + 1)))
    grid = b.op("Gather", columns, np.int64(spatial), axis=-1)
    for index in range(spatial):
        count = b.cast(b.op("Gather", size, np.int64(spatial + 1 - index)), np.float32)
        span = b.op("Max", count - 1, 1) if node["align_corners"] else count
        at = (b.op("Range", 0, count, 1) * 2 + int(not node["align_corners"])) / span - 1
        at = b.op("Reshape", b.cast(at, theta.elem_type), [-1] + [1] * (index + 1))
        grid = grid + b.op("Gather", columns, np.int64(index), axis=-1) * at
    return grid


@up("GridSample", 20)
def grid_sample_with_new_modes(node: Node, b: Rewriter) -> Results:
    return b.keep(node, mode=_NEW_MODES.get(node["mode"], node["mode"]))


@down("GridSample", 20)
def grid_sample_with_old_modes(node: Node, b: Rewriter) -> Results:
    if any(each.shape and each.rank == 4 for each in node.inputs):
        return b.keep(node, mode=_OLD_MODES.get(node["mode"], node["mode"]))
    return grid_sample_by_gathers(node, b)


@down("GridSample", 16)
def grid_sample_by_gathers(node: Node, b: Rewriter) -> Results:
    """One GatherElements on the flattened image for each corner around the points, and their weighted sum."""
    x, grid = node.inputs
    spatial = 2 if node.opset < 20 else grid.rank - 2
    if x.kind != "f":
        raise CannotRewrite(f"it samples {x.elem_type}")
    # In float16, a coordinate past 1024 has no fraction left.
    real = np.promote_types(grid.elem_type, np.float32)
    points = b.op("Reshape", b.cast(grid, real), [0, 1, -1, spatial])
    taps, stride = [], b.tensor(1, np.int64)
    for index in range(spatial):
        size = b.dim(x, spatial + 1 - index)
        along = _taps(node, b, b.op("Gather", points, np.int64(index), axis=3), b.cast(size, real))
        taps.append([(place * stride if index else place, weight) for place, weight in along])
        stride = stride * size
    flat = b.op("Reshape", x, [0, 0, -1])
    channels = b.op("Concat", [1], b.dims(x, 1), [1], axis=0)
    terms = []
    for corner in itertools.product(*taps):
        place = reduce(Tensor.__add__, [place for place, _ in corner])
        term = b.op("GatherElements", flat, b.op("Expand", place, channels), axis=2)
        weights = [weight for _, weight in corner if weight]
        terms.append(term * b.cast(reduce(Tensor.__mul__, weights), x.elem_type) if weights else term)
    shape = b.op("Concat", [0, 0], b.dims(grid, *range(1, spatial + 1)), axis=0)
    return b.op("Reshape", reduce(Tensor.__add__, terms), shape)


def _taps(node: Node, b: Rewriter, coordinate: Tensor, size: Tensor) -> list[tuple[Tensor, Tensor | None]]:
    """Along one axis: the index of each element that a point reads, and its weight unless that is 1."""
    last, mode = size - 1, _NEW_MODES.get(node["mode"], node["mode"])
    at = (coordinate + 1) * (last / 2) if node["align_corners"] else ((coordinate + 1) * size - 1) / 2
    if mode == "nearest":
        at = _reflected(node, b, at, size) if node["padding_mode"] == "reflection" else at
        places: list[tuple[Tensor, Any]] = [(b.op("Round", at), None)]
    else:
        below = b.op("Floor", at)
        part = at - below
        places = [(below, 1 - part), (below + 1, part)]
        if mode == "cubic":
            near = [(place, resample.cubic_near(1 - weight, -0.75)) for place, weight in places]
            far = [(below - 1, part + 1), (below + 2, 2 - part)]
            places = near + [(place, resample.cubic_far(distance, -0.75)) for place, distance in far]
    taps = []
    for place, weight in places:
        if node["padding_mode"] == "reflection" and mode != "nearest":
            place = _reflected(node, b, place, size)
        clipped = b.op("Clip", place, 0, last)
        if node["padding_mode"] == "zeros":
            inside = b.cast(b.op("Equal", clipped, place), at.elem_type)
            weight = weight * inside if weight else inside
        taps.append((b.cast(clipped, np.int64), weight))
    return taps


def _reflected(node: Node, b: Rewriter, at: Tensor, size: Tensor) -> Tensor:
    """Folded into the image at the centres of its outer pixels, or at their edges."""
    low, span = (0.0, b.op("Max", size - 1, 1)) if node["align_corners"] else (-0.5, size)
    period, offset = span * 2, at - low
    offset = offset - b.op("Floor", offset / period) * period
    return span - b.op("Abs", offset - span) + low


@down("DeformConv", 19)
def deform_conv_by_grid_sample(node: Node, b: Rewriter) -> Results:
    """Each tap of the kernel is sampled at its own offsets, and a 1x1 Conv sums the taps."""
    x, weights, offsets, mask = *node.inputs[:3], node.input(4)
    if x.rank != 4:
        raise CannotRewrite("it is not two-dimensional")
    kernel, groups = [weights.size(2), weights.size(3)], node["offset_group"]
    taps, channels, size = kernel[0] * kernel[1], x.size(1), [offsets.size(2), offsets.size(3)]
    rows, columns = (
        window.taps[:, :count] for window, count in zip(Window.all_of(node, kernel), size, strict=True)
    )
    centres = np.stack(np.broadcast_arrays(columns[None, :, None, :], rows[:, None, :, None]), -1)
    moves = b.gather(
        b.transpose(b.reshape(offsets, [-1, taps, 2, size[0] * size[1]]), [0, 1, 3, 2]), [1, 0], 3
    )
    extent = np.array([x.size(3), x.size(2)], float)
    grid = moves * (2 / extent) + ((2 * centres + 1) / extent - 1).reshape(taps, -1, 2)
    sampled = b.op("GridSample", b.reshape(x, [-1, channels // groups, *x.shape[2:]]), grid)
    if mask:
        sampled = sampled * b.reshape(mask, [-1, 1, taps, size[0] * size[1]])
    patches, kernels = (
        b.reshape(sampled, [-1, channels * taps, *size]),
        b.reshape(weights, [weights.size(0), -1, 1, 1]),
    )
    return b.op("Conv", patches, kernels, node.input(3), group=node["group"], kernel_shape=[1, 1])
