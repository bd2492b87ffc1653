"""`evaluate.max_drop` as the goal of an INT8 search.

With `max_drop`, every step of a target that reads `Upstream.calibration` is given what `of` needs:

    with goal.of(job) as wanted:  # None if the recipe sets no `max_drop`
        if wanted and wanted.drop(run) > wanted.max_drop: ...

`run` is a candidate, as `artifact.runner` gives it: it takes inputs as the calibration samples have them, and
gives the graph's outputs as real numbers. Each call scores the whole dataset, as the build will.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from modelbuild.api.step import Input, Job, Output, Step
from modelbuild.check.evaluate import figures, steps, subject
from modelbuild.check.evaluate.dataset import Dataset
from modelbuild.check.evaluate.score import score
from modelbuild.check.evaluate.subject import Subject
from modelbuild.check.verify.samples import Runner

OPTION = "max_drop"


@dataclass(frozen=True)
class Goal:
    max_drop: float
    metric: str
    """Its title, for messages."""
    drop: Callable[[Runner], float]
    """How far a candidate's main metric is below the reference's."""


def added_to(step: Step, max_drop: float, graph: Subject, data: Mapping[str, Input]) -> Step:
    inputs = {**step.inputs, **data, "scored": Output(steps.REFERENCE)}
    step = replace(
        step, options={**step.options, OPTION: max_drop}, inputs=inputs, tools=(*step.tools, "hotcoco")
    )
    return graph.added_to(step, "goal")


@contextlib.contextmanager
def of(job: Job) -> Iterator[Goal | None]:
    if OPTION not in job.options:
        yield None
        return
    dataset = Dataset.of(job)
    task, (predicted, expected) = steps.task_of(job, dataset), steps.reference_results(job, dataset)
    with subject.decoder_of(job, task) as decoder:
        predictor, _ = subject.opened(job, "goal", task, decoder)

        def drop(run: Runner) -> float:
            found = score(replace(predictor, run=run), dataset if expected else predicted, job.progress)
            return figures.drop(found, expected) if found else 0

        yield Goal(job.options[OPTION], figures.TITLES[figures.main(expected) or "agreement"], drop)
