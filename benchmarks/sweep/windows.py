"""Families of graphs: pools, convolutions, pads and resizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.sweep.graph import Graph


def _window(g: Graph, count: int, kernels: Sequence[int], dilates: bool = True) -> dict[str, Any]:
    def each(*options: int) -> list[int]:
        drawn = [g.pick(*options) for _ in range(count)]
        return drawn[:1] * count if g.pick(True, True, False) else drawn

    kernel = each(*kernels)
    window = {"kernel_shape": kernel, "strides": each(1, 1, 2, 2, 3, 4)}
    pads, dilations = [g.upto(0, size - 1) for size in kernel * 2], each(1, 1, 1, 1, 2)
    style = g.pick("none", "half", "half", "any", "any", "after", "SAME_UPPER", "SAME_LOWER", "VALID")
    if style.isupper():
        return window | {"auto_pad": style}
    styles = {"half": [k // 2 for k in kernel * 2], "any": pads, "after": [0] * count + pads[count:]}
    return window | {"pads": styles.get(style), "dilations": dilations if dilates else None}


def _pool(g: Graph, op: str, x: str, rank: int) -> str:
    window = _window(g, rank - 2, (1, 2, 2, 3, 3, 3, 4, 5, 7), dilates=op == "MaxPool")
    counting = {"count_include_pad": g.upto(0, 1)} if op == "AveragePool" else {}
    return g.op(op, x, **window, **counting, ceil_mode=g.pick(0, 0, 1) * ("auto_pad" not in window))


def average_pool(g: Graph) -> str:
    shape = g.image()
    return _pool(g, "AveragePool", g.input(shape), len(shape))


def max_pool(g: Graph) -> str:
    shape = g.image()
    return _pool(g, "MaxPool", g.input(shape), len(shape))


def _convolve(g: Graph, op: str, x: str, shape: Sequence[int]) -> str:
    window, channels = _window(g, len(shape) - 2, (1, 2, 3, 3, 3, 4, 5)), shape[1]
    groups = g.pick(1, 1, channels, math.gcd(channels, 2))
    each = g.pick(1, 1, 2, 5, 8)
    dims = [each * groups, channels // groups] if op == "Conv" else [channels, each]
    bias = [g.weights(each * groups)] * g.upto(0, 1)
    if op == "ConvTranspose" and "auto_pad" not in window:
        window["output_padding"] = [g.upto(0, stride - 1) * g.upto(0, 1) for stride in window["strides"]]
    return g.op(op, x, g.weights(*dims, *window["kernel_shape"]), *bias, group=groups, **window)


def convolution(g: Graph) -> str:
    shape = g.image()
    y = _convolve(g, "Conv", g.input(shape), shape)
    match g.pick(None, None, "Clip", "Relu", "MaxPool", "AveragePool"):
        case "Clip":
            return g.op("Clip", y, g.pick(0.0, 0.0, -1.0), g.pick(6.0, 0.5))
        case "Relu":
            return g.op("LeakyRelu", y, alpha=g.pick(0.1, 0.25, 0.3, 0.01, 1.5, -0.5))
        case str(op):
            return _pool(g, op, g.op("Relu", y) if g.upto(0, 1) else y, len(shape))
    return y


def transposed_convolution(g: Graph) -> str:
    shape = g.shape(3, 4, 4, 4, 4)
    y = _convolve(g, "ConvTranspose", g.input(shape), shape)
    return g.op("Clip", y, 0.0, 1.0) if g.pick(0, 0, 1) else y


def pad(g: Graph) -> str:
    shape = g.shape()
    first = g.pick(0, 1, 2, 2, 2) if len(shape) > 2 else 0
    pads = [g.pick(0, 1, 1, 2, 3, -1) * (axis >= first) for axis in [*range(len(shape))] * 2]
    mode = g.pick("constant", "constant", "reflect", "edge")
    return g.op("Pad", g.input(shape), pads, *g.pick([], [0.0], [1.5], [-2.0]), mode=mode)


def pad_and_window(g: Graph) -> str:
    shape = g.shape(3, 4, 4, 4, 4, 4)
    first = g.pick(1, 2, 2, 2, 2)
    pads = [g.pick(0, 1, 1, 2) * (axis >= first) for axis in [*range(len(shape))] * 2]
    mode = g.pick("constant", "constant", "constant", "constant", "reflect", "edge")
    x = g.op("Pad", g.input(shape), pads, *g.pick([], [], [0.0], [-1.0]), mode=mode)
    shape[1] += pads[1] + pads[len(shape) + 1]
    op = g.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "Conv", "ConvTranspose", "Global", "Mean")
    if op == "Global":
        return g.op(g.pick("GlobalAveragePool", "GlobalMaxPool"), x)
    if op == "Mean":
        return g.op(g.pick("ReduceMean", "ReduceMax"), x, axes=[*range(2, len(shape))])
    return _pool(g, op, x, len(shape)) if "Pool" in op else _convolve(g, op, x, shape)


def resize(g: Graph) -> str:
    shape = g.shape(3, 4, 4, 4, 4, 4, 4, 5)
    mode = g.pick("nearest", "nearest", "linear", "linear", "cubic")
    factors = [g.pick(0.3, 0.5, 0.6, 0.75, 1, 1.05, 1.3, 1.5, 1.7, 2, 2, 2.5, 3, 4) for _ in shape[2:]]
    scales = np.array([1, 1, *(factors[:1] * len(factors) if g.upto(0, 1) else factors)], np.float32)
    nothing = np.zeros(0, np.float32)
    target = [scales] if g.upto(0, 1) else [nothing, [max(int(n), 1) for n in shape * scales]]
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    return g.op(
        "Resize",
        *(g.input(shape), nothing, *target),
        mode=mode,
        coordinate_transformation_mode=g.pick(*coordinates, *["tf_half_pixel_for_nn"] * (mode == "nearest")),
        nearest_mode=g.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    )


FAMILIES = (average_pool, max_pool, convolution, transposed_convolution, pad, pad_and_window, resize)
