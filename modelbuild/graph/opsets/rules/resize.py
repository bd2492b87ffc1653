"""Resize and Upsample. What an older Resize cannot do is done by `resample`."""

from __future__ import annotations

from typing import Any

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.opsets import resample
from modelbuild.graph.opsets.registry import down, up
from modelbuild.graph.opsets.rules.pad import spread
from modelbuild.graph.rewriter import Results, Rewriter

_COORDINATES = "coordinate_transformation_mode"


def _given(node: Node, index: int) -> Tensor | None:
    """An optional input. Opset 11 writes an absent one as an empty tensor."""
    tensor = node.input(index)
    return None if tensor is None or tensor.shape == [0] else tensor


@down("Resize", 19)
def resize_without_symmetric(node: Node, b: Rewriter) -> Results:
    """half_pixel_symmetric is half_pixel unless the output's size was rounded."""
    if node[_COORDINATES] != "half_pixel_symmetric":
        return b.keep(node)
    is_stretched = _given(node, 3) and node["keep_aspect_ratio_policy"] == "stretch"
    if is_stretched or all(axis.is_exact for axis in resample.axes(node)):
        return b.keep(node, **{_COORDINATES: "half_pixel"})
    return resample.resample(node, b)


@down("Resize", 18)
def resize_every_axis(node: Node, b: Rewriter) -> Results:
    x = node.inputs[0]
    roi, scales, sizes = (_given(node, index) for index in (1, 2, 3))
    if node["antialias"] and node["mode"] != "nearest":
        factors = (
            scales.value if scales and scales.value is not None else [a.scale for a in resample.axes(node)]
        )
        if min(factors) < 1:
            return resample.resample(node, b)
    if sizes and node["keep_aspect_ratio_policy"] != "stretch":
        if not all(axis.is_exact for axis in resample.axes(node)):
            return resample.resample(node, b)
        sizes = b.tensor([axis.new for axis in resample.axes(node)], np.int64)
    if node["axes"]:
        rank = x.rank
        axes = [axis % rank for axis in node["axes"]]
        ends = [rank + axis for axis in axes]
        roi = roi and spread(b, roi, axes + ends, np.repeat([0, 1], rank).astype(roi.elem_type))
        scales = scales and spread(b, scales, axes, np.ones(rank, np.float32))
        sizes = sizes and spread(b, sizes, axes, b.op("Shape", x))
    return b.keep(node, [x, roi, scales, sizes], axes=None, antialias=None, keep_aspect_ratio_policy=None)


@down("Resize", 13)
def resize_with_empty_inputs(node: Node, b: Rewriter) -> Results:
    roi, scales = (node.input(index) or np.zeros(0, np.float32) for index in (1, 2))
    return b.keep(node, [node.inputs[0], roi, scales, node.input(3)])


@up("Resize", 13)
def resize_without_empty_inputs(node: Node, b: Rewriter) -> Results:
    inputs = [node.inputs[0], *(_given(node, index) for index in (1, 2, 3))]
    if node[_COORDINATES] != "tf_half_pixel_for_nn":
        return b.keep(node, inputs)
    if (node["mode"], node["nearest_mode"]) != ("nearest", "floor"):
        return resample.resample(node, b)
    # The withdrawn mode lies half a pixel further on, so rounding it down is rounding half_pixel.
    return b.keep(node, inputs, coordinate_transformation_mode="half_pixel", nearest_mode="round_prefer_ceil")


@down("Resize", 11)
def resize_by_scales(node: Node, b: Rewriter) -> Results:
    """Resize-10 has asymmetric coordinates, and rounds them down where it enlarges."""
    scales = _given(node, 2)
    if scales is None and all(axis.new % axis.old == 0 for axis in resample.axes(node)):
        scales = b.tensor([axis.scale for axis in resample.axes(node)], np.float32)
    enlarges = scales and scales.value is not None and scales.value.min() >= 1
    rounds_alike = node["mode"] == "nearest" and node["nearest_mode"] == "floor" and enlarges
    is_linear = node["mode"] == "linear" and (enlarges or b.opset == 10)
    if scales and node[_COORDINATES] == "asymmetric" and (is_linear or rounds_alike):
        return b.keep(node, [node.inputs[0], scales], **dict.fromkeys(node.attrs) | {"mode": node["mode"]})
    return resample.resample(node, b)


@up("Resize", 11)
def resize_asymmetric(node: Node, b: Rewriter) -> Results:
    """The nearest element of Resize-10 lies below where it enlarges, and above where it shrinks."""
    x, scales = node.inputs

    def resize(x: Tensor, scales: Tensor, rounding: str) -> Tensor:
        attributes: dict[str, Any] = {_COORDINATES: "asymmetric", "nearest_mode": rounding}
        return b.keep(node, [x, np.zeros(0, np.float32), scales], **attributes)[0]

    if node["mode"] != "nearest" or (scales.value is not None and scales.value.min() >= 1):
        return resize(x, scales, "floor")
    if scales.value is None or scales.value.max() > 1:
        x = resize(x, b.op("Max", scales, 1), "floor")
    return resize(x, b.op("Min", scales, 1), "ceil")


@down("Resize", 10)
def resize_as_upsample(node: Node, b: Rewriter) -> Results:
    if node.inputs[1].required("scales").min() < 1:
        raise CannotRewrite("it shrinks its input, which Upsample cannot")
    return b.add("Upsample", 9, node.inputs, node.attrs)


@up("Upsample", 10)
def upsample_as_resize(node: Node, b: Rewriter) -> Results:
    x, scales = node.inputs
    mode = "nearest" if node["mode"] == "nearest" else "linear"
    if b.opset == 10:
        return b.add("Resize", 10, node.inputs, {"mode": mode})
    attributes = {"mode": mode, _COORDINATES: "asymmetric", "nearest_mode": "floor"}
    return b.op("Resize", x, np.zeros(0, np.float32), scales, **attributes)


@down("Upsample", 9)
def upsample_scales_to_attribute(node: Node, b: Rewriter) -> Results:
    return b.keep(node, node.inputs[:1], scales=node.inputs[1].required("scales").tolist())


@up("Upsample", 9)
def upsample_scales_to_input(node: Node, b: Rewriter) -> Results:
    return b.keep(node, [node.inputs[0], np.array(node["scales"], np.float32)], scales=None)
