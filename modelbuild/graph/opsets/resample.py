"""A Resize of fixed sizes as one Gather or constant MatMul for each axis.

This expresses, in any opset, what older versions of Resize cannot: antialiasing above all.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.rewriter import Rewriter

_MOST_WEIGHTS = 2**24
"""The largest matrix that is written for one axis: 4096 to 4096 elements."""


@dataclass(frozen=True)
class Axis:
    index: int
    old: int
    new: int
    scale: float

    @property
    def is_exact(self) -> bool:
        """Whether the new size is the scaled one, unrounded."""
        return math.isclose(self.old * self.scale, self.new, rel_tol=1e-7)


def axes(node: Node) -> list[Axis]:
    """The axes that the node lists. One that it leaves alone may be dynamic, and is then given size 1."""
    x, sizes = node.inputs[0], node.input(3)
    listed = [axis % x.rank for axis in node["axes"] or range(x.rank)]
    if sizes is None or sizes.shape == [0]:
        scales = node.inputs[2].required("scales")
        olds = [
            x.size(axis) if scale != 1 else x.fixed(axis) or 1
            for axis, scale in zip(listed, scales, strict=True)
        ]
        news = (np.array(olds, np.float32) * scales).astype(int)
    else:
        olds, news = _sizes(node, listed)
        scales = news.astype(np.float32) / np.array(olds, np.float32)
        if choose := {"not_larger": np.min, "not_smaller": np.max}.get(node["keep_aspect_ratio_policy"]):
            scales = np.full_like(scales, choose(scales))
            news = (np.array(olds, np.float32) * scales + 0.5).astype(int)
    return [Axis(*each) for each in zip(listed, olds, news.tolist(), scales.tolist(), strict=True)]


def _sizes(node: Node, listed: list[int]) -> tuple[list[int], np.ndarray]:
    x, sizes, inferred = node.inputs[0], node.inputs[3], (node.first or node).outputs[0].shape
    if sizes.value is None and inferred and node["keep_aspect_ratio_policy"] in (None, "stretch"):
        # With a dynamic batch, torch joins the input's first sizes to constant ones.
        is_kept = [isinstance(inferred[axis], str) and inferred[axis] == x.shape[axis] for axis in listed]
        news = [1 if kept else inferred[axis] for axis, kept in zip(listed, is_kept, strict=True)]
        if all(isinstance(new, int) for new in news):
            return [
                1 if kept else x.size(axis) for axis, kept in zip(listed, is_kept, strict=True)
            ], np.array(news)
    return [x.size(axis) for axis in listed], sizes.required("sizes")


def resample(node: Node, b: Rewriter) -> Tensor:
    x = node.inputs[0]
    rank = x.rank
    for axis in axes(node):
        if axis.scale == 1:
            continue
        at = _coordinates(node["coordinate_transformation_mode"], axis)
        if node["mode"] == "nearest":
            x = b.op("Gather", x, _nearest(node["nearest_mode"], at).clip(0, axis.old - 1), axis=axis.index)
            continue
        if x.kind != "f":
            raise CannotRewrite(f"it interpolates {x.elem_type} in a way that this opset lacks")
        if axis.old * axis.new > _MOST_WEIGHTS:
            raise CannotRewrite(f"resizing {axis.old} to {axis.new} elements would take too large a matrix")
        swap = list(range(rank))
        swap[axis.index], swap[-1] = swap[-1], swap[axis.index]
        is_last = axis.index == rank - 1
        x = x if is_last else b.op("Transpose", x, perm=swap)
        x = b.op("MatMul", x, _weights(node, axis, at.astype(float)).astype(x.elem_type))
        x = x if is_last else b.op("Transpose", x, perm=swap)
    return x


def _coordinates(mode: str, axis: Axis) -> np.ndarray:
    """Where each new element lies among the old. In float32, so that ties fall as they do in runtimes."""
    index, scale = np.arange(axis.new, dtype=np.float32), np.float32(axis.scale)
    centres = (index + 0.5) / scale
    match mode:
        case "asymmetric":
            return index / scale
        case "align_corners":
            return index * (axis.old - 1) / max(axis.new - 1, 1)
        case "tf_half_pixel_for_nn":
            return centres
        case "pytorch_half_pixel" if axis.new == 1:
            return index
        case "half_pixel" | "pytorch_half_pixel":
            return centres - 0.5
        case "half_pixel_symmetric":
            offset = axis.old / 2 * (1 - axis.new / (scale * axis.old))
            return (offset + (index.astype(float) + 0.5) / scale - 0.5).astype(np.float32)
    raise CannotRewrite(f"{mode} cannot be combined with its other attributes there")


def _nearest(mode: str, at: np.ndarray) -> np.ndarray:
    # 2 / (4 / 7) is a tie, though float32 makes it 3.4999998.
    middle = np.floor(at) + 0.5
    at = np.where(np.abs(at - middle) <= 1e-6, middle, at)
    rounded = {
        "floor": np.floor(at),
        "ceil": np.ceil(at),
        "round_prefer_floor": np.ceil(at - 0.5),
        "round_prefer_ceil": np.floor(at + 0.5),
    }
    return rounded[mode].astype(np.int64)


def cubic_near(distance: Any, a: float) -> Any:
    """Keys' cubic kernel, for distances up to 1."""
    return (distance * (a + 2) - (a + 3)) * distance * distance + 1


def cubic_far(distance: Any, a: float) -> Any:
    """The same for distances from 1 to 2."""
    return (((distance - 5) * distance + 8) * distance - 4) * a


def _weights(node: Node, axis: Axis, at: np.ndarray) -> np.ndarray:
    """The matrix from old elements to new. Antialiasing stretches the kernel by the factor of shrinking."""
    stretch = min(axis.scale, 1) if node["antialias"] else 1
    radius = math.ceil((2 if node["mode"] == "cubic" else 1) / stretch)
    places = np.floor(at).astype(int) + np.arange(-radius, radius + 2)[:, None]
    distance = np.abs(places - at) * stretch
    if node["mode"] == "cubic":
        a = node["cubic_coeff_a"]
        weights = np.select([distance <= 1, distance < 2], [cubic_near(distance, a), cubic_far(distance, a)])
    else:
        weights = np.maximum(1 - distance, 0)
    inside = places.clip(0, axis.old - 1)
    if node["exclude_outside"]:
        weights *= inside == places
    matrix = np.zeros((axis.old, axis.new))
    np.add.at(matrix, (inside, np.arange(axis.new)), weights / weights.sum(0))
    return matrix
