"""What several decoders compute."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.check.tasks.prediction import MOST_OBJECTS, Context, Prediction

MOST_CANDIDATES = 30_000


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x / 2)


def softmax(x: np.ndarray) -> np.ndarray:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def are_probabilities(x: np.ndarray) -> bool:
    """False for logits. The margin is for the rounding of FP16 and INT8."""
    return bool(x.min(initial=0) >= -0.02 and x.max(initial=0) <= 1.02)


def corners(boxes: np.ndarray) -> np.ndarray:
    """From the centre, the width and the height."""
    centre, half = boxes[..., :2], boxes[..., 2:4] / 2
    return np.concatenate([centre - half, centre + half], -1)


def overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[N, M]: the intersection over the union of each pair."""
    (left, top, right, bottom), (x0, y0, x1, y1) = boxes.T[:, :, None], others.T[:, None, :]
    width = np.maximum(np.minimum(right, x1) - np.maximum(left, x0), 0)
    shared = width * np.maximum(np.minimum(bottom, y1) - np.maximum(top, y0), 0)
    return shared / np.maximum((right - left) * (bottom - top) + (x1 - x0) * (y1 - y0) - shared, 1e-9)


def suppress(boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, iou: float) -> np.ndarray:
    """Non-maximum suppression within each class. Returns the indices that are kept, best first."""
    order = np.argsort(-scores, kind="stable")[:MOST_CANDIDATES]
    kept = order[:0]
    # In blocks: most of the time goes into calls of NumPy, and the first block is often the last.
    for start in range(0, len(order), 256):
        block = order[start : start + 256]
        rivals = np.concatenate([kept, block])
        beats = (overlaps(boxes[rivals], boxes[block]) > iou) & (classes[rivals, None] == classes[block])
        alive, within = ~beats[: len(kept)].any(0), np.triu(beats[len(kept) :], 1)
        for index in np.flatnonzero(within.any(1)).tolist():
            if alive[index]:
                alive &= ~within[index]
        kept = np.concatenate([kept, block[alive]])
        if len(kept) >= MOST_OBJECTS:
            break
    return kept[:MOST_OBJECTS]


def detections(
    boxes: np.ndarray, scores: np.ndarray, context: Context, iou: float, first: int = 0
) -> Prediction:
    """From corners [N, 4] and scores [N, classes], whose column 0 is the class `first`."""
    rows, columns = np.nonzero(scores >= context.min_score)
    found = Prediction(scores[rows, columns], columns + first, boxes[rows])
    return found.take(suppress(boxes[rows], found.scores, columns, iou))
