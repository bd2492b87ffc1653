"""DETR and its kin: for each query, scores and a box (centre and size, as shares). Nothing is suppressed.

With one score more than there are classes, the last means "no object", and they share a softmax.
Otherwise each has its own sigmoid, as in Deformable DETR and RT-DETR.
"""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.check.tasks import arithmetic
from modelbuild.check.tasks.classes import is_background
from modelbuild.check.tasks.decoders.boxes import boxes_name
from modelbuild.check.tasks.prediction import Context, Prediction, misfit

KINDS = ("detection",)


def decode(outputs: Tensors, context: Context) -> Prediction:
    tables = {name: value[0] for name, value in outputs.items() if value.ndim == 3}
    if len(tables) != 2 or (name := boxes_name(tables, -1)) is None:
        raise misfit("detr", "scores [1, queries, classes] and boxes [1, queries, 4]", outputs)
    boxes = arithmetic.corners(tables.pop(name)) * context.extent
    (scores,) = tables.values()
    names, are_logits = context.names, not arithmetic.are_probabilities(scores)
    if names and len(names) == scores.shape[1] and not is_background(names[-1]):
        scores = arithmetic.sigmoid(scores) if are_logits else scores
        rows, classes = np.nonzero(scores >= context.min_score)
        return Prediction(scores[rows, classes], classes, boxes[rows])
    context.check_count(scores.shape[1] - (not names or not is_background(names[-1])))
    scores = (arithmetic.softmax(scores) if are_logits else scores)[:, :-1]
    return Prediction(scores.max(1), scores.argmax(1), boxes)
