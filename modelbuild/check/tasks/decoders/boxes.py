"""A detector that decodes its own boxes: [1, N, 4], with scores [1, N, classes], or a score and a class each.

Class 0 is the background if the names leave it out, or call it that.
"""

from __future__ import annotations

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.check.tasks import arithmetic
from modelbuild.check.tasks.classes import is_background
from modelbuild.check.tasks.prediction import Context, Prediction, misfit

KINDS = ("detection",)
WANTED = "boxes [1, N, 4] and scores [1, N, classes], or boxes, scores [1, N] and classes [1, N]"


def decode(
    outputs: Tensors, context: Context, format: str = "xyxy", pixels: bool = False, iou: float = 0.45
) -> Prediction:
    if format not in ("xyxy", "yxyx", "cxcywh"):
        raise BuildError("`format` is xyxy, yxyx or cxcywh.", ("task", "args"))
    rest = {name: value[0] if value.ndim == 3 else value for name, value in outputs.items()}
    name = boxes_name({name: value for name, value in rest.items() if value.ndim == 2}, -1)
    if name is None:
        raise misfit("boxes", WANTED, outputs)
    boxes = rest.pop(name)
    boxes = {"yxyx": boxes[:, [1, 0, 3, 2]], "cxcywh": arithmetic.corners(boxes)}.get(format, boxes)
    boxes = boxes if pixels else boxes * context.extent
    columns = {name: value.ravel() for name, value in rest.items() if value.size == len(boxes)}
    if len(columns) == 2:
        scores, classes = (columns[name] for name in sorted(columns, key=lambda n: _rank(n, columns[n])))
        return Prediction(scores, classes.round().astype(int), boxes)
    tables = [value for value in rest.values() if value.ndim == 2 and len(value) == len(boxes)]
    tables = tables or [column[:, None] for column in columns.values()]
    if len(tables) != 1:
        raise misfit("boxes", WANTED, outputs)
    scores = tables[0]
    first = context.first_index(scores.shape[1])
    has_background = bool(first or (context.names and is_background(context.names[0])))
    if not arithmetic.are_probabilities(scores):
        scores = arithmetic.softmax(scores) if has_background else arithmetic.sigmoid(scores)
    return arithmetic.detections(boxes, scores[:, has_background:], context, iou, first + has_background)


def boxes_name(outputs: Tensors, axis: int) -> str | None:
    """The output with four numbers on `axis`. With four classes there are two, and the names decide."""
    names = [name for name, value in outputs.items() if value.shape[axis] == 4]
    if len(names) > 1:
        names = [name for name in names if any(word in name.lower() for word in ("box", "loc", "offset"))]
    return names[0] if len(names) == 1 else None


def _rank(name: str, column: np.ndarray) -> tuple[bool, bool]:
    """Sorts the scores before the classes."""
    return "score" not in name.lower(), bool((column == column.round()).all())
