"""A classifier: one score for each class, as logits or as probabilities."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.check.tasks import arithmetic
from modelbuild.check.tasks.prediction import Context, Prediction, misfit

KINDS = ("classification",)


def decode(outputs: Tensors, context: Context) -> Prediction:
    vectors = [value.ravel() for value in outputs.values() if value.size == max(value.shape, default=0) > 1]
    if len(vectors) > 1:
        vectors = [vector for vector in vectors if len(vector) == len(context.names or ())]
    if len(vectors) != 1:
        raise misfit("softmax", "one output [1, classes]", outputs)
    scores = vectors[0]
    context.check_count(len(scores))
    if not arithmetic.are_probabilities(scores) or abs(scores.sum() - 1) > 0.25:
        scores = arithmetic.softmax(scores)
    order = np.argsort(-scores, kind="stable")
    return Prediction(scores[order], order)
