"""Semantic segmentation: a score for each class and pixel, or each pixel's class.

A single channel of scores tells class 1 from class 0. Of several outputs, the first is read.
"""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.check.tasks import arithmetic
from modelbuild.check.tasks.prediction import Context, Prediction, misfit

KINDS = ("segmentation",)


def decode(outputs: Tensors, context: Context) -> Prediction:
    value = next((value for value in outputs.values() if value.ndim in (3, 4)), None)
    if value is None:
        raise misfit(
            "masks", "scores [1, classes, H, W] or [1, H, W, classes], or classes [1, H, W]", outputs
        )
    planes = channels_first(value[0], context) if value.ndim == 4 else value[:1]
    if len(planes) > 1:
        context.check_count(len(planes))
        return from_class_map(_best(planes, context.size))
    if planes.min() >= 0 and (planes == planes.round()).all():
        return from_class_map(planes[0].astype(np.int32))
    context.check_count(2)
    threshold = 0.5 if arithmetic.are_probabilities(planes) else 0
    return from_class_map(_best(np.concatenate([np.full_like(planes, threshold), planes]), context.size))


def channels_first(planes: np.ndarray, context: Context) -> np.ndarray:
    """Of [C, h, w] and [h, w, C], the reading whose h and w are more like the input's."""
    height, width = context.size

    def distortion(rows: int, columns: int) -> float:
        return abs(np.log(rows * width / (columns * height)))

    is_last = distortion(*planes.shape[:2]) < distortion(*planes.shape[1:])
    return planes.transpose(2, 0, 1) if is_last else planes


def from_class_map(class_map: np.ndarray) -> Prediction:
    shares = np.bincount(class_map.ravel()) / class_map.size
    present = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    return Prediction(shares[present], present, class_map=class_map)


def _best(planes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Scores are enlarged before they are compared, as in training. Only classes that win somewhere are."""
    from PIL import Image

    coarse = planes.argmax(0).astype(np.int32)
    if coarse.shape == size:
        return coarse
    best, class_map = np.full(size, -np.inf, np.float32), np.zeros(size, np.int32)
    for index in np.unique(coarse):
        plane = Image.fromarray(np.ascontiguousarray(planes[index], np.float32))
        scores = np.asarray(plane.resize(size[::-1], Image.Resampling.BILINEAR))
        class_map[scores > best] = index
        np.maximum(best, scores, out=best)
    return class_map
