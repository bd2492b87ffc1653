"""One object's pose: a heatmap for each keypoint, or MoveNet's rows of y, x and a score, as shares."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.check.tasks.decoders.masks import channels_first
from modelbuild.check.tasks.prediction import Context, Prediction, misfit

KINDS = ("pose",)


def decode(outputs: Tensors, context: Context) -> Prediction:
    value = next((value for value in outputs.values() if value.ndim == 4), None)
    if value is None:
        raise misfit("keypoints", "heatmaps [1, K, H, W] or [1, H, W, K], or points [1, 1, K, 3]", outputs)
    context.check_count(1)
    if value.shape[1] == 1 and value.shape[3] == 3:
        points = value[0, 0][:, [1, 0, 2]]
    else:
        points = np.array([_peak(heatmap) for heatmap in channels_first(value[0], context)])
    points = points * [*context.extent[:2], 1]
    box = np.concatenate([points[:, :2].min(0), points[:, :2].max(0)])
    return Prediction(points[:, 2].mean(keepdims=True), np.zeros(1, int), box[None], points[None])


def _peak(heatmap: np.ndarray) -> tuple[float, float, float]:
    """The centre of the hottest cell, moved by a quarter towards its hotter neighbour."""
    row, column = divmod(int(heatmap.argmax()), heatmap.shape[1])

    def position(line: np.ndarray, index: int) -> float:
        shift = np.sign(line[index + 1] - line[index - 1]) / 4 if 0 < index < len(line) - 1 else 0
        return (index + 0.5 + shift) / len(line)

    return position(heatmap[row], column), position(heatmap[:, column], row), heatmap[row, column]
