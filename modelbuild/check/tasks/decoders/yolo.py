"""YOLO from v8 on, in four layouts. E is a mask's coefficients or the keypoints, and positions are pixels.

1. Joined, as Ultralytics exports it: [1, 4 + classes + E, cells], with each box's centre and size.
2. Apart: `boxes`, `scores`, and `coefficients` or `keypoints` and `keypoint_scores`, each [1, ..., cells].
3. Grids, for DepthAI: for each stride [1, 5 + classes, H, W], with "yolo" in its name. It holds the distances
   to a box's four sides in cells, the best score, and the scores. E is in `outputN_masks` or `kpt_outputN`.
4. End to end: [1, objects, 6 + E], with corners, score and class. Nothing is suppressed.

Masks also need the prototypes, [1, E, h, w]. An `iou` of 1 suppresses nothing.
"""

from __future__ import annotations

from dataclasses import replace

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.check.tasks import arithmetic
from modelbuild.check.tasks.prediction import MIN_SCORE, Context, Prediction, misfit

KINDS = ("detection", "instances", "pose")
STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))


def decode(outputs: Tensors, context: Context, iou: float = 0.7, keypoint_dims: int = 3) -> Prediction:
    table, prototypes = joined(outputs, context, keypoint_dims)
    if _is_end_to_end(table, context):
        found = Prediction(table[:, 4], table[:, 5].round().astype(int), table[:, :4])
        kept = np.flatnonzero(found.scores >= context.min_score)
        found, extra = found.take(kept), table[kept, 6:]
    else:
        count = class_count(len(table), context, prototypes, keypoint_dims)
        scores = table[4 : 4 + count]
        classes, cells = np.nonzero(scores >= context.min_score)
        # As Ultralytics does: mAP counts each of a cell's classes, and a prediction shows only its best.
        if context.min_score >= MIN_SCORE and iou < 1:
            is_best = classes == scores[:, cells].argmax(0)
            classes, cells = classes[is_best], cells[is_best]
        found = Prediction(scores[classes, cells], classes, arithmetic.corners(table[:4, cells].T))
        assert found.boxes is not None
        kept = arithmetic.suppress(found.boxes, found.scores, classes, iou)
        found, extra = found.take(kept), table[4 + count :, cells[kept]].T
    if prototypes is not None:
        return replace(found, masks=np.tensordot(extra, prototypes, 1))
    if context.kind == "pose":
        points = np.ones((len(extra), extra.shape[1] // keypoint_dims, 3), np.float32)
        points[..., :keypoint_dims] = extra.reshape(*points.shape[:2], keypoint_dims)
        return replace(found, keypoints=points)
    return found


def joined(outputs: Tensors, context: Context, keypoint_dims: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The first image's outputs in layout 1, or in 4 as they are, and the prototypes."""
    rest = {name: value[0] for name, value in outputs.items() if value.ndim in (3, 4)}
    if any("yolo" in name and value.ndim == 3 for name, value in rest.items()):
        table = _from_grids(rest, context, keypoint_dims)
    elif {"boxes", "scores"} <= rest.keys():
        table = _from_parts(rest)
    elif len(tables := [name for name, value in rest.items() if value.ndim == 2]) == 1:
        table = rest.pop(tables[0])
        is_by_cell = len(table) in _cell_counts(context.size) and not _is_end_to_end(table, context)
        table = table.T if is_by_cell and table.shape[1] not in _cell_counts(context.size) else table
    else:
        raise misfit("yolo", "[1, 4 + classes, cells], or [1, 5 + classes, H, W] for each stride", outputs)
    if context.kind != "instances":
        return table, None
    if len(planes := [value for value in rest.values() if value.ndim == 3]) != 1:
        raise misfit("yolo", "for instances, also one output of prototypes [1, 32, h, w]", outputs)
    height, width = context.size
    is_last = planes[0].shape[1:] != (height // 4, width // 4) == planes[0].shape[:2]
    return table, planes[0].transpose(2, 0, 1) if is_last else planes[0]


def class_count(rows: int, context: Context, prototypes: np.ndarray | None, keypoint_dims: int) -> int:
    """Of the joined layout's `rows`. A pose model with no names has one class."""
    if context.kind != "pose":
        count = rows - 4 - (0 if prototypes is None else len(prototypes))
        context.check_count(count)
        return count
    count = len(context.names or "1")
    if keypoint_dims not in (2, 3) or rows <= 4 + count or (rows - 4 - count) % keypoint_dims:
        raise BuildError(
            f"{rows} numbers for a cell are not a box, {count} scores and keypoints of {keypoint_dims}. "
            "Check `task.classes`, and `keypoint_dims` in `task.args`, which is 2 or 3.",
            ("task",),
        )
    return count


def _cell_counts(size: tuple[int, int]) -> list[int]:
    return [sum(-(-size[0] // step) * -(-size[1] // step) for step in strides) for strides in STRIDES]


def _is_end_to_end(table: np.ndarray, context: Context) -> bool:
    """Its column 5 holds whole numbers, where the joined layout has a score or a whole cell."""
    columns = table.shape[1]
    fits = columns == 6 if context.kind == "detection" else columns > 6
    return fits and columns not in _cell_counts(context.size) and not (table[:, 5] % 1).any()


def _from_parts(rest: dict[str, np.ndarray]) -> np.ndarray:
    parts = [rest[name] for name in ("boxes", "scores", "coefficients", "keypoints") if name in rest]
    if "keypoint_scores" in rest:
        seen = rest["keypoint_scores"][:, None]
        points = np.concatenate([parts[-1].reshape(len(seen), 2, -1), seen], 1)
        parts[-1] = points.reshape(-1, seen.shape[-1])
    return np.concatenate(parts)


def _from_grids(rest: dict[str, np.ndarray], context: Context, keypoint_dims: int) -> np.ndarray:
    """Takes what it reads out of `rest`."""

    def take(word: str) -> list[np.ndarray]:
        return [rest.pop(name) for name in sorted(rest) if word in name]

    columns = []
    for grid in take("yolo"):
        y, x = np.indices(grid.shape[1:], np.float32) + 0.5
        left, top, right, bottom = grid[:4]
        box = np.stack([x + (right - left) / 2, y + (bottom - top) / 2, left + right, top + bottom])
        stride = context.size[0] / grid.shape[1]
        columns.append(np.concatenate([box * stride, grid[5:]]).reshape(len(grid) - 1, -1))
    parts = [np.concatenate(columns, 1)]
    if context.kind == "instances" and (masks := take("masks")):
        parts.append(np.concatenate([grid.reshape(len(grid), -1) for grid in masks], 1))
    if context.kind == "pose" and (keypoints := take("kpt_output")):
        points = np.concatenate(keypoints, 1).reshape(-1, 3, parts[0].shape[1])
        points[:, 2] = arithmetic.sigmoid(points[:, 2])
        parts.append(points[:, :keypoint_dims].reshape(-1, points.shape[-1]))
    return np.concatenate(parts)
