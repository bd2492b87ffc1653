"""The pictures for the report, and the steps that draw predictions on the samples.

A step writes NUMBER.jpg, and its fact `ran` says how the model ran, in the words of `verified`.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from modelbuild.api.errors import Unsupported
from modelbuild.api.step import Input, Job, Output, Result, Step
from modelbuild.check.evaluate import subject
from modelbuild.check.evaluate.dataset import Dataset
from modelbuild.check.evaluate.subject import Subject
from modelbuild.check.tasks import drawing, photograph
from modelbuild.check.tasks import step as task_step
from modelbuild.check.tasks.predictor import Predictor
from modelbuild.check.verify import files

COUNT = 3
SIDE = 400


def save(predictor: Predictor, photo: Path, file: Path) -> None:
    image = photograph.read(photo)
    drawing.draw(image, predictor(image), predictor.task["classes"], SIDE).save(file, quality=80)


def step(name: str, model: Subject, task: Output, photos: dict[str, Input]) -> Step:
    """`photos` has the samples, and a dataset's inputs for when those hold no images."""
    return model.added_to(Step(name, run, ("task",), inputs={"task": task, **photos}), "model")


def run(job: Job) -> Result:
    task, photos = task_step.read(job.inputs["task"]), _photos(job)
    if not task or not photos:
        return Result("nothing to draw")
    with subject.decoder_of(job, task) as decoder:
        predictor, how = subject.opened(job, "model", task, decoder)
        try:
            for number, photo in enumerate(photos):
                save(predictor, photo, job.out / f"{number}.jpg")
        except Unsupported as reason:
            return Result("not run", notes=[str(reason)])
    summary = f"drew {len(photos)} picture{'s' * (len(photos) > 1)} for the report ({how})"
    return Result(summary, facts={"ran": how})


def _photos(job: Job) -> Sequence[Path]:
    found = files.find(path for name, path in job.inputs.items() if name.startswith("samples"))
    if (photos := list(filter(photograph.is_image, found))) or "dataset" not in job.inputs:
        return photos[:: max(1, len(photos) // COUNT)][:COUNT]
    dataset = Dataset.of(job)
    return [dataset.path(entry["image"]) for entry in dataset.at_most(COUNT)]
