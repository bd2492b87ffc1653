"""The steps that score the reference, and each target."""

from __future__ import annotations

import heapq
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from modelbuild.api.errors import BuildError, Unsupported
from modelbuild.api.step import Input, Job, Output, Result, Step
from modelbuild.check.evaluate import figures, metrics, pictures, subject
from modelbuild.check.evaluate.dataset import Dataset
from modelbuild.check.evaluate.formats import Entry
from modelbuild.check.evaluate.score import distance, score
from modelbuild.check.evaluate.subject import Subject
from modelbuild.check.tasks import step as task_step
from modelbuild.check.tasks.predictor import Found

REFERENCE = "evaluate"
PREDICTIONS, ACCURACY = "predictions.jsonl", "accuracy.json"
"""The reference's predictions are a dataset's entries, with labels of its own making."""
NOTABLE = 0.02
"""Images that are nearer than this to the reference's prediction are not shown."""


def reference_step(reference: Subject, data: Mapping[str, Input]) -> Step:
    """`data` has the inputs `task`, `dataset` and the folders of images."""
    step = Step(REFERENCE, score_reference, ("evaluate",), inputs=data, tools=("hotcoco",))
    return reference.added_to(step, "model")


def target_step(kind: str, target: Subject, reference: Subject, data: Mapping[str, Input]) -> Step:
    inputs = {**data, "scored": Output(REFERENCE)}
    step = Step(f"{kind}-evaluate", score_target, ("evaluate",), inputs=inputs, tools=("hotcoco",))
    return reference.added_to(target.added_to(step, "model"), "reference")


def task_of(job: Job, dataset: Dataset) -> dict[str, Any]:
    """A model that names no classes must have as many as the dataset."""
    return (task_step.read(job.inputs["task"]) or {}) | {"classes": dataset.names}


def reference_results(job: Job, dataset: Dataset) -> tuple[Dataset, dict[str, float]]:
    """Its predictions, as a labelled dataset, and its accuracy. They are in the input `scored`."""
    folder = job.inputs["scored"]
    return replace(dataset, file=folder / PREDICTIONS, has_labels=True), json.loads(
        (folder / ACCURACY).read_bytes()
    )


def score_reference(job: Job) -> Result:
    dataset = Dataset.of(job)
    task = task_of(job, dataset)
    with (
        subject.decoder_of(job, task) as decoder,
        (job.out / PREDICTIONS).open("w", encoding="utf-8") as file,
    ):

        def keep(entry: Entry, found: Found) -> None:
            label = metrics.as_label(found, has_masks=not dataset.has_labels)
            print(json.dumps({"image": entry["image"]} | label), file=file)

        try:
            accuracy = score(subject.opened(job, "model", task, decoder)[0], dataset, job.progress, keep)
        except BuildError as error:
            if error.key != ("task", "classes") or (task_step.read(job.inputs["task"]) or {})["classes"]:
                raise
            raise BuildError(str(error).replace("the task", "the dataset"), ("evaluate", "data")) from None
    (job.out / ACCURACY).write_text(json.dumps(accuracy), encoding="utf-8")
    if not accuracy:
        return Result("no labels: each target is scored on its agreement with the reference")
    return Result(f"the reference has {figures.text(accuracy)}", facts={"accuracy": accuracy})


def score_target(job: Job) -> Result:
    dataset = Dataset.of(job)
    task, (predicted, expected) = task_of(job, dataset), reference_results(job, dataset)
    if expected and subject.is_same(job, "model", "reference"):
        summary = f"{figures.text(expected)}, as this is the very file that was scored as the reference"
        return Result(summary, facts={"accuracy": expected, "evaluated": "executed"})
    references, farthest = iter(predicted), list[tuple[float, list[str]]]()

    def compare(entry: Entry, found: Found) -> None:
        farthest.append((distance(found, next(references)), entry["image"]))
        farthest[:] = heapq.nlargest(pictures.COUNT, farthest)

    with subject.decoder_of(job, task) as decoder:
        predictor, how = subject.opened(job, "model", task, decoder)
        try:
            accuracy = score(predictor, dataset if dataset.has_labels else predicted, job.progress, compare)
        except Unsupported as reason:
            return Result("not scored", warnings=[f"this target is not scored: {reason}"])
        if shown := [place for far, place in farthest if far >= NOTABLE]:
            reference, _ = subject.opened(job, "reference", task, decoder)
            for number, place in enumerate(shown):
                pictures.save(predictor, dataset.path(place), job.out / f"{number}.jpg")
                pictures.save(reference, dataset.path(place), job.out / f"{number}-reference.jpg")
    return _scored(accuracy, expected, how, [place[1] for place in shown])


def _scored(accuracy: dict[str, float], expected: dict[str, float], how: str, shown: list[str]) -> Result:
    """With no labels there is no `expected`, and the main metric is the agreement."""
    if not (main := figures.main(accuracy)):
        return Result("not scored", warnings=["this target is not scored: the reference finds no object."])
    summary = figures.text(accuracy := accuracy if expected else {"agreement": accuracy[main]})
    if expected:
        summary += (
            f"; {figures.TITLES[main]} {0 - figures.drop(accuracy, expected):+.3f} against the reference"
        )
    notes = (
        ["the artifact cannot be run here, so this scores a stand-in for it."] if how == "indirect" else []
    )
    return Result(
        f"{summary} ({how})", notes, facts={"accuracy": accuracy, "evaluated": how, "differs_most": shown}
    )
