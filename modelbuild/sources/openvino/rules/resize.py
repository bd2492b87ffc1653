"""Resampling an image."""

from __future__ import annotations

from typing import Any

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Tensor
from modelbuild.sources.openvino.layer import Emitter, Layer, choose, translates

MODES = {"nearest": "nearest", "linear": "linear", "linear_onnx": "linear", "cubic": "cubic"}


@translates("Interpolate")
def interpolate(layer: Layer, b: Emitter) -> Tensor:
    """Version 1 takes sizes, 4 both sizes and scales, and 11 whichever it uses."""
    layer.require(antialias=False)
    x, by_scales = layer.inputs[0], layer["shape_calculation_mode"] == "scales"
    last = 3 if layer.version == 4 else 2
    axes = sorted(layer["axes"] or ()) or (layer.axes(last) if layer.input(last) else list(range(x.rank)))
    pads = [[*layer[name], *[0] * x.rank][: x.rank] for name in ("pads_begin", "pads_end")]
    if np.any(pads):
        x = b.op("Pad", x, [*pads[0], *pads[1]])
    given = layer.inputs[last - 1] if by_scales else b.vector(layer.inputs[1])
    rest = np.ones(x.rank, np.float32) if by_scales else b.dims(x, *range(x.rank))
    places = [x.rank + axes.index(axis) if axis in axes else axis for axis in range(x.rank)]
    target = b.gather(b.concat([rest, given], 0), places, 0)
    # Targets resize the last two axes, and TensorFlow's images have their channels there.
    is_interleaved = x.rank == 4 and sorted(axes) == [1, 2]
    if is_interleaved:
        x, target = b.transpose(x, [0, 3, 1, 2]), b.gather(target, [0, 3, 1, 2], 0)
    resized = b.op("Resize", x, None, *([target] if by_scales else [None, target]), **_sampling(layer))
    return b.transpose(resized, [0, 2, 3, 1]) if is_interleaved else resized


def _sampling(layer: Layer) -> dict[str, Any]:
    mode = choose(layer, "mode", MODES)
    oldest = "align_corners" if layer["align_corners"] else "asymmetric"
    coordinates, nearest = (
        layer["coordinate_transformation_mode"] or oldest,
        layer["nearest_mode"] or "simple",
    )
    if nearest == "simple":
        before, after = layer.node.get_input_partial_shape(0), layer.node.get_output_partial_shape(0)
        pairs = zip(before, after, strict=True)
        shrinks = any(new.is_static and new.get_length() < old.get_min_length() for old, new in pairs)
        nearest = "ceil" if shrinks else "floor"
    if (coordinates, nearest) == ("tf_half_pixel_for_nn", "floor"):
        coordinates, nearest = "half_pixel", "round_prefer_ceil"
    return {
        "mode": mode,
        "coordinate_transformation_mode": coordinates,
        "nearest_mode": nearest if mode == "nearest" else None,
        "cubic_coeff_a": layer["cube_coeff"] if mode == "cubic" else None,
    }


@translates("GridSample")
def grid_sample(layer: Layer, b: Emitter) -> Tensor:
    modes = {name: layer[name] for name in ("mode", "padding_mode")}
    return b.op("GridSample", *layer.inputs, align_corners=int(layer["align_corners"]), **modes)


@translates("ROIAlign")
def roi_align(layer: Layer, b: Emitter) -> Tensor:
    x, boxes, images = layer.inputs
    modes = {
        "none": "output_half_pixel",
        "asymmetric": "output_half_pixel",
        "half_pixel_for_nn": "half_pixel",
    }
    attributes = {
        "coordinate_transformation_mode": choose(layer, "aligned_mode", modes),
        "mode": choose(layer, "mode", {"avg": "avg"}),
        "output_height": layer["pooled_h"],
        "output_width": layer["pooled_w"],
        "sampling_ratio": layer["sampling_ratio"],
        "spatial_scale": float(layer["spatial_scale"]),
    }
    return b.op("RoiAlign", x, boxes, b.int64(images), **attributes)
