"""The last layers of detectors."""

from __future__ import annotations

from typing import Any

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import END, CannotRewrite, Tensor
from modelbuild.sources.openvino.layer import Emitter, Layer, translates


@translates("RegionYolo")
def region_yolo(layer: Layer, b: Emitter) -> Tensor:
    """For each anchor: a sigmoid of the centre and the objectness, and the classes' sigmoid or softmax."""
    x, coords = layer.inputs[0], layer["coords"]
    anchors = b.reshape(x, [-1, coords + 1 + layer["classes"], x.size(2), x.size(3)])
    centre, size, found, classes = b.multi("Split", 4, anchors, [2, coords - 2, 1, layer["classes"]], axis=1)
    classes = b.op("Softmax", classes, axis=1) if layer["do_softmax"] else b.op("Sigmoid", classes)
    joined = b.concat([b.op("Sigmoid", centre), size, b.op("Sigmoid", found), classes], 1)
    return b.reshape(joined, [-1, *(dim.get_length() for dim in layer.node.get_output_partial_shape(0)[1:])])


@translates("NonMaxSuppression")
def non_max_suppression(layer: Layer, b: Emitter) -> list[Tensor]:
    if layer.version < 5 or layer.input(3) is None or (layer.input(5) and layer.number(5, "sigma")):
        raise CannotRewrite("it is soft, or older than version 5")
    boxes, scores, most, *limits = layer.inputs[:5]
    is_centred = int(layer["box_encoding"] == "center")
    limits = [b.reshape(limit, [1]) for limit in limits]
    chosen = b.op("NonMaxSuppression", boxes, scores, b.vector(most), *limits, center_point_box=is_centred)
    found, count = b.op("GatherND", scores, chosen), b.dims(chosen, 0)
    if layer["sort_result_descending"]:
        found, order = b.multi("TopK", 2, found, count)
        chosen = b.op("Gather", chosen, order)
    rows = b.concat([b.cast(b.slice(chosen, 1, 0, 2), np.float32), b.unsqueeze(found, 1)], 1)
    return [chosen, rows, count]


@translates("DetectionOutput")
def detection_output(layer: Layer, b: Emitter) -> Tensor:
    """Rows of image, class, score and corners, by class and then by score. The row after the last is -1."""
    layer.require(share_location=True, normalized=True, decrease_label_id=False)
    if len(layer.inputs) != 3 or layer.inputs[0].fixed(0) != 1:
        raise CannotRewrite("it refines its priors, or its batch is not 1")
    boxes = _boxes(layer, b)
    scores = _candidates(layer, b, boxes.size(0))
    most = layer.node.get_output_partial_shape(0)[2].get_length()
    limits = (np.array([layer[name]], np.float32) for name in ("nms_threshold", "confidence_threshold"))
    chosen = b.op("NonMaxSuppression", b.unsqueeze(boxes, 0), b.unsqueeze(scores, 0), [most], *limits)
    pairs = b.slice(chosen, 1, 1, END)
    # Padded, so that every shape from here on is fixed.
    padded = b.concat([b.op("GatherND", scores, pairs), np.full(most, -1, np.float32)], 0)
    best, order = b.multi("TopK", 2, padded, [most])
    pairs = b.op("Gather", b.concat([pairs, np.zeros((most, 2), np.int64)], 0), order)
    labels, corners = b.cast(b.gather(pairs, 0, 1), np.float32), b.op("Gather", boxes, b.gather(pairs, 1, 1))
    if layer["clip_after_nms"]:
        corners = b.op("Clip", corners, 0.0, 1.0)
    is_found = b.cast(b.op("GreaterOrEqual", best, 0.0), np.float32)
    rows = b.concat([b.unsqueeze(labels, 1), b.unsqueeze(best, 1), corners], 1) * b.unsqueeze(is_found, 1)
    rank = (labels + (1.0 - is_found) * float(scores.size(0))) * float(most) + np.arange(float(most))
    rows = b.op("Gather", rows, b.multi("TopK", 2, rank, [most], largest=0)[1])
    image = is_found - b.concat([np.ones(1, np.float32), b.slice(is_found, 0, 0, -1)], 0)
    return b.reshape(b.concat([b.unsqueeze(image, 1), rows], 1), [1, 1, most, 7])


def attributes(layer: Layer) -> dict[str, Any]:
    """A DetectionOutput's, as OpenVINO reads them from ONNX."""
    whole = "background_label_id clip_after_nms clip_before_nms normalized share_location top_k"
    return {
        **{name: int(layer[name]) for name in (*whole.split(), "variance_encoded_in_target")},
        **{name: float(layer[name]) for name in ("confidence_threshold", "nms_threshold")},
        "code_type": f"caffe.PriorBoxParameter.{layer['code_type'].rpartition('.')[2].upper()}",
        "keep_top_k": layer["keep_top_k"][0],
        "num_classes": layer.inputs[1].size(1) // (layer.inputs[0].size(1) // 4),
    }


def _boxes(layer: Layer, b: Emitter) -> Tensor:
    """The corners that the offsets give each prior."""
    offsets, priors = b.reshape(layer.inputs[0], [-1, 4]), layer.inputs[2]
    corners = b.reshape(b.slice(priors, 1, 0, 1), [-1, 4])
    if not layer["variance_encoded_in_target"]:
        offsets = offsets * b.reshape(b.slice(priors, 1, 1, 2), [-1, 4])
    if layer["code_type"].upper().endswith("CORNER"):
        boxes = corners + offsets
    else:
        (low, high), (shift, growth) = (b.multi("Split", 2, each, axis=1) for each in (corners, offsets))
        centre, half = (low + high) * 0.5 + shift * (high - low), b.op("Exp", growth) * ((high - low) * 0.5)
        boxes = b.concat([centre - half, centre + half], 1)
    return b.op("Clip", boxes, 0.0, 1.0) if layer["clip_before_nms"] else boxes


def _candidates(layer: Layer, b: Emitter, priors: int) -> Tensor:
    """Scores by class and prior. The background's, and those past a class's `top_k`, are -1."""
    scores = b.transpose(b.reshape(layer.inputs[1], [priors, -1]), [1, 0])
    is_kept = b.tensor(np.arange(scores.size(0))[:, None] != layer["background_label_id"])
    if 0 < layer["top_k"] < priors:
        least = b.slice(b.multi("TopK", 2, scores, [layer["top_k"]])[0], 1, -1, END)
        is_kept = b.op("And", is_kept, b.op("GreaterOrEqual", scores, least))
    return b.op("Where", is_kept, scores, -1.0)
