"""Convolutions and pools."""

from __future__ import annotations

import math
from typing import Any

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Tensor
from modelbuild.sources.openvino.layer import Emitter, Layer, translates


@translates("Convolution", "GroupConvolution")
def convolution(layer: Layer, b: Emitter) -> Tensor:
    weights, window = _kernel(layer, b)
    return b.op("Conv", layer.inputs[0], weights, **window, **_padding(layer, window["kernel_shape"]))


@translates("ConvolutionBackpropData", "GroupConvolutionBackpropData")
def transposed_convolution(layer: Layer, b: Emitter) -> Tensor:
    """Where the output's size is given, what the strides do not reach is added at the end."""
    x, (weights, window) = layer.inputs[0], _kernel(layer, b)
    begin, end = np.array(layer["pads_begin"], int), np.array(layer["pads_end"], int)
    extra = np.array(layer["output_padding"] or [0] * len(begin), int)
    if layer.input(2):
        sizes = np.array([x.size(axis) for axis in range(2, x.rank)])
        whole = (sizes - 1) * window["strides"] + _spans(layer, window["kernel_shape"])
        excess = whole - begin - layer.integers(2, "output_shape")
        end, extra = np.maximum(excess, 0), np.maximum(-excess, 0)
    pads = [*begin.tolist(), *end.tolist()]
    return b.op("ConvTranspose", x, weights, **window, pads=pads, output_padding=extra.tolist())


@translates("MaxPool", "AvgPool")
def pool(layer: Layer, b: Emitter) -> Tensor:
    x, kernel = layer.inputs[0], layer["kernel"]
    window = {"kernel_shape": kernel, "strides": layer["strides"], **_padding(layer, kernel)}
    if layer["rounding_type"] != "floor" and not layer["auto_pad"].startswith("same"):
        window["ceil_mode"] = 1
    if layer.type == "MaxPool":
        is_dilated = max(layer["dilations"] or [1]) > 1
        return b.op("MaxPool", x, **window, dilations=layer["dilations"] if is_dilated else None)
    if kernel == x.shape[2:] and not any(window.get("pads", [1])):
        return b.op("GlobalAveragePool", x)
    return b.op("AveragePool", x, **window, count_include_pad=int(not layer["exclude-pad"]))


@translates("AdaptiveAvgPool", "AdaptiveMaxPool")
def adaptive_pool(layer: Layer, b: Emitter) -> Tensor:
    """Windows that differ in size are reduced one by one, along each axis in turn."""
    x, counts = layer.inputs[0], layer.integers(1, "output_shape")
    pool, reduce = ("AveragePool", "ReduceMean") if "Avg" in layer.type else ("MaxPool", "ReduceMax")
    if max(counts) == 1:
        return b.op(f"Global{pool}", x)
    sizes = [x.size(axis) for axis in range(2, x.rank)]
    if not np.remainder(sizes, counts).any():
        kernel = np.floor_divide(sizes, counts).tolist()
        return b.op(pool, x, kernel_shape=kernel, strides=kernel)
    for axis, (size, count) in enumerate(zip(sizes, counts, strict=True), 2):
        parts = (b.slice(x, axis, i * size // count, math.ceil((i + 1) * size / count)) for i in range(count))
        x = b.concat([b.op(reduce, part, axes=[axis]) for part in parts], axis)
    return x


def _kernel(layer: Layer, b: Emitter) -> tuple[Tensor, dict[str, Any]]:
    """An IR gives grouped weights an axis for the group."""
    weights, group = layer.inputs[1], 1
    if layer.type.startswith("Group"):
        group, weights = weights.size(0), b.reshape(weights, [-1, *map(weights.size, range(2, weights.rank))])
    shape = [weights.size(axis) for axis in range(2, weights.rank)]
    window = {"strides": layer["strides"], "dilations": layer["dilations"]}
    return weights, {"group": group, "kernel_shape": shape, **window}


def _spans(layer: Layer, kernel: list[int]) -> np.ndarray:
    return (np.array(kernel) - 1) * (layer["dilations"] or 1) + 1


def _padding(layer: Layer, kernel: list[int]) -> dict[str, Any]:
    mode, x = layer["auto_pad"], layer.inputs[0]
    if not mode.startswith("same"):
        return {"pads": [0] * 2 * len(kernel) if mode == "valid" else layer["pads_begin"] + layer["pads_end"]}
    strides = np.array(layer["strides"])
    sizes = [x.fixed(axis) or (1 if stride == 1 else 0) for axis, stride in enumerate(strides, 2)]
    if not all(sizes):
        return {"auto_pad": mode.upper()}
    total = np.maximum(_spans(layer, kernel) - 1 - (np.array(sizes) - 1) % strides, 0)
    begin = total // 2 if mode == "same_upper" else total - total // 2
    return {"pads": [*begin.tolist(), *(total - begin).tolist()]}
