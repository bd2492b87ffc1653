"""Scoring a model on a dataset. `score` is a plain function of a predictor, and so of any runner."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.check.evaluate import metrics
from modelbuild.check.evaluate.dataset import Dataset
from modelbuild.check.evaluate.formats import Entry
from modelbuild.check.tasks import photograph
from modelbuild.check.tasks.arithmetic import overlaps
from modelbuild.check.tasks.predictor import Fitted, Found, Predictor

AHEAD = 4
"""How many images are read and fitted while the model runs."""


def score(
    predictor: Predictor,
    dataset: Dataset,
    progress: Callable[[str], None] = lambda text: None,
    each: Callable[[Entry, Found], None] = lambda entry, found: None,
) -> dict[str, float]:
    """The task's metrics: none if there are no labels. `each` sees every prediction, in order."""
    metric, shown = metrics.for_task(predictor.task["kind"], dataset), ""
    for done, (entry, fitted) in enumerate(_fitted(predictor, dataset)):
        if (bar := _bar(done, len(dataset))) != shown:
            progress(shown := bar)
        found = predictor.read(predictor.run(fitted.inputs), fitted, metrics.LOWEST_SCORE)
        if dataset.has_labels:
            metric.add(found, entry)
        each(entry, found)
    return {name: round(value, 4) for name, value in metric.result().items()} if dataset.has_labels else {}


def _fitted(predictor: Predictor, dataset: Dataset) -> Iterator[tuple[Entry, Fitted]]:
    def fit(entry: Entry) -> tuple[Entry, Fitted]:
        return entry, predictor.fit(photograph.read(dataset.path(entry["image"])))

    waiting: deque[Future[tuple[Entry, Fitted]]] = deque()
    with ThreadPoolExecutor(2) as threads:
        try:
            for entry in dataset:
                waiting.append(threads.submit(fit, entry))
                if len(waiting) > AHEAD:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        except BuildError as error:
            raise BuildError(str(error), error.key or ("evaluate", "data")) from None


def _bar(done: int, total: int) -> str:
    return f"[{'#' * (20 * done // total):-<20}] {100 * done // total}% of {total} images"


def distance(found: Found, reference: Entry) -> float:
    """How far a prediction is from the reference's, as `metrics.as_label` gave it. Only the order matters."""
    prediction = found.prediction
    if "class_map" in reference:
        return float((found.class_map() != metrics.class_map_of(reference)).mean())
    if "class" in reference:
        own = prediction.scores[prediction.classes == reference["class"]][0]
        return float(abs(own - reference["score"]) + (prediction.classes[0] != reference["class"]))
    sides = metrics.as_label(found, has_masks=False)["objects"], reference["objects"]
    boxes, scores, classes = (
        [np.array([one[key] for one in side]) for side in sides] for key in ("box", "score", "class")
    )
    shared = overlaps(*(side.reshape(-1, 4) for side in boxes)) * (classes[0][:, None] == classes[1])
    shared *= np.minimum(scores[0][:, None], scores[1])
    return float(sum((own - shared.max(1 - axis, initial=0)).sum() for axis, own in enumerate(scores)))
