"""SSD: the rows of seven numbers that DetectionOutput gives, or SSD300's raw offsets and logits.

The default boxes are those of NVIDIA's SSD300 (`dboxes300_coco` in NVIDIA/DeepLearningExamples).
Class 0 is the background, which the names may leave out.
"""

from __future__ import annotations

import functools
import math

from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.check.tasks import arithmetic
from modelbuild.check.tasks.classes import is_background
from modelbuild.check.tasks.decoders.boxes import boxes_name
from modelbuild.check.tasks.prediction import Context, Prediction, misfit

KINDS = ("detection",)
COUNT = 8732
GRIDS = ((38, 8), (19, 16), (10, 32), (5, 64), (3, 100), (1, 300))
"""Cells a side, and pixels from one to the next."""
SIZES = (21, 45, 99, 153, 207, 261, 315)
RATIOS = ((2,), (2, 3), (2, 3), (2, 3), (2,), (2,))


def decode(outputs: Tensors, context: Context, iou: float = 0.5) -> Prediction:
    for value in outputs.values():
        if value.shape[:2] == (1, 1) and value.shape[3:] == (7,):
            return _from_rows(value[0, 0], context)
    tables = {
        name: value[0].T if value.shape[2] == COUNT else value[0]
        for name, value in outputs.items()
        if value.ndim == 3 and COUNT in value.shape
    }
    if len(tables) != 2 or (name := boxes_name(tables, -1)) is None:
        raise misfit("ssd", f"[1, 1, N, 7], or offsets [1, 4, {COUNT}] and logits [1, C, {COUNT}]", outputs)
    offsets, (centre, size) = tables.pop(name), np.split(_default_boxes(), 2, axis=1)
    boxes = np.hstack([centre + 0.1 * offsets[:, :2] * size, size * np.exp(0.2 * offsets[:, 2:])])
    (scores,) = tables.values()
    scores = scores if arithmetic.are_probabilities(scores) else arithmetic.softmax(scores)
    first = context.first_index(scores.shape[1]) + 1
    return arithmetic.detections(
        arithmetic.corners(boxes) * context.extent, scores[:, 1:], context, iou, first
    )


def _from_rows(rows: np.ndarray, context: Context) -> Prediction:
    """Each is the image's number, a class, a score and a box. An image of -1 ends them."""
    rows = rows[np.cumsum(rows[:, 0] < 0) == 0]
    classes = rows[:, 1].round().astype(int) - bool(context.names and not is_background(context.names[0]))
    return Prediction(rows[:, 2], classes, rows[:, 3:] * context.extent)


@functools.cache
def _default_boxes() -> np.ndarray:
    """[8732, 4]: the centre and the size, as shares of the image. By grid, shape, row and column."""
    boxes = []
    for (grid, step), size, larger, ratios in zip(GRIDS, SIZES, SIZES[1:], RATIOS, strict=False):
        shapes = [(size, size), (math.sqrt(size * larger),) * 2]
        for root in map(math.sqrt, ratios):
            shapes += [(size * root, size / root), (size / root, size * root)]
        centres = (np.arange(grid) + 0.5) * step
        boxes += [(x, y, width, height) for width, height in shapes for y in centres for x in centres]
    return np.clip(np.array(boxes, np.float32) / 300, 0, 1)
