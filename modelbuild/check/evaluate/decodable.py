"""The step `decode`: a task that does not fit the model's outputs fails the build. No model is run."""

from collections.abc import Mapping
from typing import Any

from modelbuild.api.port import Port
from modelbuild.api.step import Job, Output, Result, Step
from modelbuild.check.evaluate import subject
from modelbuild.check.tasks import step as task_step
from modelbuild.check.tasks.predictor import Predictor
from modelbuild.check.verify import samples


def step(task: Output, reference: Output, feeds: Mapping[str, Any]) -> Step:
    return Step("decode", run, ("task",), {"feeds": feeds}, {"task": task, "reference": reference})


def run(job: Job) -> Result:
    if (task := task_step.read(job.inputs["task"])) is None:
        return Result("no task")
    sample = next(samples.stream(job.inputs["reference"]))
    ((name, value),) = sample.inputs.items()
    port, feed = Port(name, value.dtype.name, list(value.shape)), job.options["feeds"].get(name, {})
    with subject.decoder_of(job, task) as decoder:
        Predictor(lambda _: sample.outputs, task, decoder, port, feed)(subject.blank())
    return Result("the outputs fit the task")
