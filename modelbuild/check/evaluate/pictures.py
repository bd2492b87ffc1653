"""The pictures for the report, and the steps that draw predictions on the samples.

A step writes NUMBER.jpg, and counts them in its fact `pictures`.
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

COUNT = 3
SIDE = 400


def save(predictor: Predictor, photo: Path, file: Path) -> None:
    image = photograph.read(photo)
    drawing.draw(image, predictor(image), predictor.task["classes"], SIDE).save(file, quality=80)


def step(name: str, model: Subject, task: Output, photos: dict[str, Input]) -> Step:
    """`photos` is the samples, or a dataset's inputs."""
    return model.added_to(Step(name, run, ("task",), inputs={"task": task, **photos}), "model")


def run(job: Job) -> Result:
    """With no photograph it decodes a blank one, so that a task that does not fit fails the build."""
    if (task := task_step.read(job.inputs["task"])) is None:
        return Result("no task")
    photos = _photos(job)
    with subject.decoder_of(job, task) as decoder:
        predictor, how = subject.opened(job, "model", task, decoder)
        try:
            for number, photo in enumerate(photos):
                save(predictor, photo, job.out / f"{number}.jpg")
            if not photos:
                predictor(subject.blank())
                return Result("the outputs fit the task")
        except Unsupported as reason:
            return Result("not run", notes=[str(reason)])
    summary = f"drew {len(photos)} picture{'s' * (len(photos) > 1)} for the report ({how})"
    return Result(summary, facts={"pictures": len(photos), "ran": how})


def _photos(job: Job) -> Sequence[Path]:
    if "dataset" in job.inputs:
        dataset = Dataset.of(job)
        return [dataset.path(entry["image"]) for entry in dataset.at_most(COUNT)]
    places = [path for name, path in job.inputs.items() if name.startswith("samples")]
    inside = (file for path in places for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    photos = [file for file in inside if photograph.is_image(file)]
    return photos[:: max(1, len(photos) // COUNT)][:COUNT]
