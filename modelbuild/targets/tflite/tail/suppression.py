"""ONNX's NonMaxSuppression, from TFLite's. That one differs in four ways:

1. It takes one class of one image.
2. It suppresses a box that overlaps by just the threshold.
3. It breaks ties in no stated order, so it is given ranks for scores.
4. It offers each box that it keeps again, and relies on the box to suppress itself. One with no area,
   as clipping leaves them, would fill all the remaining rows.
"""

from __future__ import annotations

import numpy as np

from modelbuild.graph.nodes import CannotRewrite, Node
from modelbuild.targets.tflite.tail.writer import Value, Writer

FAR = 1e18
"""Where no box of the model's lies."""


def suppression(node: Node, w: Writer) -> Value:
    if node["center_point_box"]:
        raise CannotRewrite("it is written only for corners")
    boxes, scores = node.inputs[:2]
    defaults = 0, np.float32(0), np.float32(-np.inf)
    most, overlap, threshold = (w.scalar(node.input(2 + i) or value) for i, value in enumerate(defaults))
    can_suppress = w.each("LESS", overlap, np.float32(1), dtype=bool)
    overlap = w.each("MAXIMUM", w.each("MUL", overlap, np.float32(1 + 2**-23)), np.float32(1e-30))
    overlap = w.each("MINIMUM", overlap, np.float32(1))
    rows = []
    for image in range(scores.size(0)):
        corners, table = _with_areas(w, w.gather(boxes, image), can_suppress), w.gather(scores, image)
        for label in range(scores.size(1)):
            kept = _kept(w, corners, w.gather(table, label), most, overlap, threshold)
            column = w.reshape(kept, [-1, 1], 2)
            rows.append(w.each("ADD", w.each("MUL", column, [0, 0, 1]), [image, label, 0]))
    return w.concat(rows)


def _with_areas(w: Writer, boxes: Value, can_suppress: Value) -> Value:
    """A box that neither suppresses nor is suppressed gets a place of its own."""
    sides = w.each("SUB", w.gather(boxes, [2, 3], 1), w.gather(boxes, [0, 1], 1))
    area = w.op("ABS", w.each("MUL", w.gather(sides, [0], 1), w.gather(sides, [1], 1)))
    stays = w.each("LOGICAL_AND", w.each("GREATER", area, np.float32(0), dtype=bool), can_suppress)
    numbers = w.reshape(w.cast(w.op("RANGE", 0, w.size(boxes, 0), 1, rank=1), "float32"), [-1, 1], 2)
    first = np.array([FAR, 0, 2 * FAR, 1], np.float32)
    places = w.each("ADD", w.each("MUL", numbers, np.array([0, 1, 0, 1], np.float32)), first)
    return w.each("SELECT_V2", stays, boxes, places, dtype="float32")


def _kept(w: Writer, boxes: Value, scores: Value, most: Value, overlap: Value, threshold: Value) -> Value:
    above = w.reshape(w.where(w.each("GREATER", scores, threshold, dtype=bool)), [-1], 1)
    count = w.size(above, 0)
    order = w.gather(above, w.top(w.gather(scores, above), count)[1])
    ranks = w.cast(w.op("RANGE", count, 0, -1, rank=1), "float32")
    padded, found = w.variable("int32", 1), w.variable("int32", 0)
    operands = [w.gather(boxes, order), ranks, w.each("MINIMUM", most, count), overlap, np.float32(0)]
    w.add("NON_MAX_SUPPRESSION_V4", operands, [padded, found])
    return w.gather(order, w.slice(padded, [0], [0], w.reshape(found, [1], 1)))
