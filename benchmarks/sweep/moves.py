"""Families of graphs that only move data."""

from __future__ import annotations

import random

import numpy as np

from benchmarks.sweep.graph import Graph


def movement(g: Graph) -> str:
    shape = g.shape()
    x, axis = g.input(shape), g.upto(-len(shape), len(shape) - 1)
    size = shape[axis]
    moves = "Transpose Slice Slice Gather GatherElements Concat Split Tile Expand Flatten Scatter Shuffle"
    match op := g.pick(*moves.split()):
        case "Transpose":
            order = random.Random(g.upto(0, 99)).sample(range(len(shape)), len(shape))
            return g.op(op, x, perm=order)
        case "Slice":
            step, ends = g.pick(1, 1, 2, 3, -1, -2), [g.pick(0, 1, -size, -99), g.pick(size, -1, 99)]
            start, stop = ends if step > 0 else ends[::-1]
            return g.op(op, x, [start], [stop], [axis], [step])
        case "Gather":
            dims = g.pick((), (1,), (4,), (2, 3))
            return g.op(op, x, np.random.default_rng(size).integers(-size, size, dims), axis=axis)
        case "GatherElements":
            return g.op(op, x, np.random.default_rng(size).integers(-size, size, shape), axis=axis)
        case "Scatter":
            indices = np.random.default_rng(size).random(shape).argsort(axis).take([0], axis)
            return g.op("ScatterElements", x, indices, g.input(indices.shape), axis=axis)
        case "Concat":
            shape[axis] = g.upto(1, 5)
            parts = [x, g.pick(x, g.weights(*shape)), g.input(shape)]
            return g.op(op, *parts[:: g.pick(1, -1)], axis=axis)
        case "Split":
            first = g.upto(1, max(size - 1, 1))
            return g.op(op, x, axis=axis, split=[first, size - first], outputs=2) + g.pick("", "_")
        case "Tile":
            return g.op(op, x, [g.pick(1, 1, 2, 3) for _ in shape])
        case "Expand":
            return g.op(op, x, [*g.pick([], [2]), *(3 if n == 1 else g.pick(1, n) for n in shape)])
        case "Flatten":
            return g.op(op, x, axis=axis)
    return g.op("Reshape", g.op("Transpose", x), [-1, size])


def blocks(g: Graph) -> str:
    block, sides = g.upto(2, 3), [g.upto(1, 5), g.upto(1, 5)]
    batch, channels = g.pick(1, 1, 2), g.upto(1, 3)
    match g.pick("DepthToSpace", "SpaceToDepth", "shuffle", "RoiAlign"):
        case "DepthToSpace":
            x = g.input([batch, channels * block**2, *sides])
            return g.op("DepthToSpace", x, blocksize=block, mode=g.pick("DCR", "CRD"))
        case "SpaceToDepth":
            return g.op(
                "SpaceToDepth", g.input([batch, channels, *(n * block for n in sides)]), blocksize=block
            )
        case "shuffle":
            x = g.op("Reshape", g.input([batch, block * 4, *sides]), [batch, block, 4, *sides])
            return g.op("Reshape", g.op("Transpose", x, perm=[0, 2, 1, 3, 4]), [batch, -1, *sides])
    boxes = np.array([[1, 2, 7.5, 9], [0, 0, 11, 5.25]], np.float32)
    size = {"output_height": sides[0], "output_width": sides[1], "spatial_scale": g.pick(1.0, 0.5)}
    x = g.input([batch, channels, 12, 12])
    return g.op("RoiAlign", x, boxes, [0, batch - 1], sampling_ratio=g.pick(None, 0, 1, 2), **size)


FAMILIES = (movement, blocks)
