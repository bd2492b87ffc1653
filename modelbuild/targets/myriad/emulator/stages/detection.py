"""The stages of detectors: non-maximum suppression, SSD's DetectionOutput, and ROIAlign."""

from typing import NamedTuple

import numpy as np

from modelbuild.targets.myriad.emulator import kernels
from modelbuild.targets.myriad.emulator.call import LAST, Call, affordable, choice, known, same_shape, stage


def _suppress(boxes: np.ndarray, candidates: np.ndarray, overlap: float, most: int) -> list[int]:
    """Of `candidates`, best first, those that no better one overlaps. A box is its low and high corner."""
    areas = np.prod(np.maximum(boxes[:, 2:] - boxes[:, :2], 0), axis=1)
    kept: list[int] = []
    while candidates.size and len(kept) < most:
        best, rest = candidates[0], candidates[1:]
        kept.append(int(best))
        sides = np.minimum(boxes[rest, 2:], boxes[best, 2:]) - np.maximum(boxes[rest, :2], boxes[best, :2])
        shared = np.prod(np.maximum(sides, 0), axis=1)
        candidates = rest[~(shared / (areas[rest] + areas[best] - shared) > overlap)]
    return kept


def _best_first(scores: np.ndarray, threshold: float) -> np.ndarray:
    above = np.flatnonzero(scores > threshold)
    return above[np.argsort(-scores[above], kind="stable")]


def _corners(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


@stage("StaticShapeNMS", "hhihhii[bh]?", "ii", outputs=slice(5, 7))
def non_max_suppression(call: Call, has_centres: int, _uses_dram: int) -> None:
    """As in ONNX. After its five inputs come the rows of batch, class and box, and their shape."""
    boxes, scores = call.planar(0), call.planar(1)
    most, overlap, threshold = (call.read(index).item() for index in (2, 3, 4))
    same_shape((len(scores), scores.shape[2], 4), boxes.shape)
    first, second = boxes[..., :2], boxes[..., 2:]
    ordered = np.concatenate([np.minimum(first, second), np.maximum(first, second)], axis=-1)
    boxes = _corners(first, second) if has_centres else ordered
    rows = [
        (batch, label, box)
        for batch, label in np.ndindex(scores.shape[:2])
        for box in _suppress(boxes[batch], _best_first(scores[batch, label], threshold), overlap, most)
    ]
    call.write_with_shape(5, 6, np.array(rows, np.int32).reshape(-1, 3))


class _Detector(NamedTuple):
    classes: int
    shares_boxes: int
    background: int
    overlap: float
    top_k: int
    coding: int
    keep_top_k: int
    threshold: float
    has_no_variances: int
    priors: int
    clips_before: int
    clips_after: int
    decreases_labels: int
    width: int
    height: int
    is_normalized: int
    batch: int
    objectness: float
    is_refined: int


@stage("DetectionOutput", "hhh(hh)?h[bh]", "iiifiiifiiiiiiiiifi", outputs=slice(-2, -1))
def detection_output(call: Call, *words: float) -> None:
    """Caffe's layer, from offsets, scores and priors to rows of image, class, score and box.

    An image of -1 ends the rows. The device leaves the rest unwritten; here it is 0.
    """
    settings = _Detector._make(words)
    known(
        settings.shares_boxes and settings.is_normalized and not settings.decreases_labels,
        "boxes for each class, priors in pixels, or MXNet's suppression",
    )
    known(not settings.is_refined and len(call.buffers) == 5, "refined anchors")
    offsets = call.planar(0).reshape(settings.batch, settings.priors, 4)
    scores = call.planar(1).reshape(settings.batch, settings.priors, settings.classes)
    priors = call.planar(2).reshape(-1, 1 if settings.has_no_variances else 2, settings.priors, 4)
    result = np.zeros(call.planar(3).shape, np.float32)
    table, count = result.reshape(-1, 7), 0
    for image in range(settings.batch):
        boxes = _decode(offsets[image], priors[image % len(priors)], settings)
        for label, box in _detect(boxes, scores[image], settings)[: len(table) - count]:
            corners = np.clip(boxes[box], 0, 1) if settings.clips_after else boxes[box]
            table[count] = (image, label, scores[image, box, label], *corners)
            count += 1
    table[count : count + 1, 0] = -1
    call.write_planar(3, result)


def _decode(offsets: np.ndarray, priors: np.ndarray, settings: _Detector) -> np.ndarray:
    anchors = priors[0]
    offsets = offsets if settings.has_no_variances else offsets * priors[1]
    sizes = anchors[:, 2:] - anchors[:, :2]
    by_corners = anchors + offsets
    by_centres = _corners(anchors[:, :2] + (0.5 + offsets[:, :2]) * sizes, np.exp(offsets[:, 2:]) * sizes)
    by_scaled_corners = anchors + offsets * np.tile(sizes, 2)
    boxes = choice((by_corners, by_centres, by_scaled_corners), settings.coding - 1, "the box coding")
    return np.clip(boxes, 0, 1) if settings.clips_before else boxes


def _detect(boxes: np.ndarray, scores: np.ndarray, settings: _Detector) -> list[tuple[int, int]]:
    """Pairs of class and box: by class, and then best first."""
    found = []
    for label in range(settings.classes):
        if label != settings.background:
            candidates = _best_first(scores[:, label], settings.threshold)
            candidates = candidates[: settings.top_k] if settings.top_k >= 0 else candidates
            found += [(label, box) for box in _suppress(boxes, candidates, settings.overlap, len(boxes))]
    found.sort(key=lambda pair: -scores[pair[1], pair[0]])
    return sorted(found[: settings.keep_top_k], key=lambda pair: pair[0])


@stage("ROIAlign", "hh|hhih", "IIIfII", outputs=LAST)
def roi_align(call: Call, width: int, height: int, samples: int, scale: float, mode: int, step: int) -> None:
    """The buffers are the image, the regions, their batch indices, and the output.

    Step 0 repacks a wide image for step 1. Nothing else reads that layout, so here it is a copy.
    """
    known(step <= 2 and (step == 0) == (len(call.buffers) == 2), f"step {step}")
    if step == 0:
        call.write(1, call.read(0), moved=True)
        return
    x, regions, images = call.image(0), call.planar(1), call.read(2).ravel().astype(np.int64)
    same_shape((len(images), 4), regions.shape)
    same_shape((len(images), x.shape[1], height, width), call.image_shape(3))
    reach = float(np.abs(regions).max(initial=0)) * scale
    known(x.size and width and height and 0 <= reach < 1 << 16, "an empty image, or regions far outside it")
    known(np.all((images >= 0) & (images < len(x))), "a batch index out of range")
    affordable((16, samples * height, samples * width) if samples else (16, int(reach), int(reach)))
    attributes = {"output_height": height, "output_width": width, "sampling_ratio": samples}
    kind = choice(("avg", "max"), mode, "the mode")
    result = kernels.operator(
        "RoiAlign", x, regions, images, opset=10, mode=kind, spatial_scale=scale, **attributes
    )
    call.write_image(3, result)
