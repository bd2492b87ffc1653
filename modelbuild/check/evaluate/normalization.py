"""The step that looks for a wrong mean or colour order, which no comparison of tensors can see.

It swaps the reference's colours, and feeds the bare network at each usual scale. All are tried on a few
images, and the best is tried on more if it gains. A gain counts only if chance is unlikely to give it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.api.port import Port
from modelbuild.api.step import Input, Job, Output, Result, Step
from modelbuild.check.evaluate import figures, steps, subject
from modelbuild.check.evaluate.dataset import Dataset
from modelbuild.check.evaluate.score import score
from modelbuild.check.evaluate.subject import Subject
from modelbuild.check.tasks import photograph
from modelbuild.check.tasks.predictor import Predictor
from modelbuild.graph import files
from modelbuild.graph.model import OnnxModel

FEW, MORE = 12, 160
Numbers = tuple[float, ...]
SCALES: dict[str, tuple[Numbers, Numbers]] = {
    "0..1 (`divide: 255`)": ((0.0,), (255.0,)),
    "-1..1 (`divide: 255`, `mean: 0.5`, `std: 0.5`)": ((127.5,), (127.5,)),
    "0..255 (no `divide`, `mean` or `std`)": ((0.0,), (1.0,)),
    "ImageNet's scale (`divide: 255`, `mean: [0.485, 0.456, 0.406]`, `std: [0.229, 0.224, 0.225]`)": (
        (123.675, 116.28, 103.53),
        (58.395, 57.12, 57.375),
    ),
}
"""The mean and the std of each, for bytes."""


def step(reference: Subject, network: Output, trained: Mapping[str, Any], data: Mapping[str, Input]) -> Step:
    """`trained` has the `layout` that each input of `network` takes."""
    inputs = {**data, "network": network, "scored": Output(steps.REFERENCE, (steps.ACCURACY,))}
    step = Step("evaluate-preprocess", run, ("preprocess",), {"trained": trained}, inputs, ("hotcoco",))
    return reference.added_to(step, "model")


def run(job: Job) -> Result:
    dataset = Dataset.of(job)
    task, (_, accuracy) = steps.task_of(job, dataset), steps.reference_results(job, dataset)
    if not (main := figures.main(accuracy)):
        return Result("skipped, as there are no labels")
    title, count = figures.TITLES[main], len(dataset.at_most(MORE))
    margin = max(0.05, count**-0.5)
    if accuracy[main] > 1 - margin:
        return Result("no other colour order or scale could do clearly better")
    with subject.decoder_of(job, task) as decoder:
        own, _ = subject.opened(job, "model", task, decoder)

        def measure(predictor: Predictor, count: int) -> float:
            return score(predictor, dataset.at_most(count), job.progress).get(main, 0)

        others, floor = dict(_others(job, own)), measure(own, FEW)
        gains = {change: measure(other, FEW) - floor for change, other in others.items()}
        best = max(gains, key=gains.__getitem__, default="")
        before, after = (
            (measure(own, MORE), measure(others[best], MORE)) if gains.get(best, 0) >= 0.03 else (0, 0)
        )
    if after - before >= margin:
        warning = (
            f"the preprocessing is likely wrong. With {best}, the reference's {title} "
            f"rises from {before:.3f} to {after:.3f}, on {count} images."
        )
    elif accuracy[main] <= (1.25 / len(dataset.names or "?") if main == "top1" else 0.02):
        warning = (
            f"the reference's {title} of {accuracy[main]:.3f} is no better than chance. Check the weights, "
            "the order of the classes, `task.decoder`, and the mean, std and colours in `preprocess`."
        )
    else:
        return Result("no other colour order or scale does clearly better")
    return Result("see the warning", warnings=[warning])


def _others(job: Job, own: Predictor) -> Iterator[tuple[str, Predictor]]:
    """Each change in words, and the model with it. The smaller changes come first, and so win a tie."""
    network = OnnxModel(job.inputs["network"] / files.MODEL)
    port, run_network = network.inputs[0], subject.fast_runner(network, ())
    layout = photograph.layout_of(port, job.options["trained"].get(port.name, {}).get("layout"))
    shape = (-1, 1, 1) if layout == "NCHW" else (-1,)
    has_color = (port.shape or [])[layout.index("C")] != 1
    if has_color and (sent := own.feed.get("color", "RGB")) in ("RGB", "BGR"):
        yield "red and blue swapped (`model.color`)", replace(own, feed={**own.feed, "color": sent[::-1]})

    def normalized(mean: Numbers, std: Numbers, inputs: Tensors) -> Tensors:
        return run_network(
            {port.name: (inputs[port.name] - np.reshape(mean, shape)) / np.reshape(std, shape)}
        )

    for color in ("RGB", "BGR") if has_color else ("GRAY",):
        for name, (mean, std) in SCALES.items():
            if "float" in port.dtype and (has_color or len(mean) == 1):
                run, fed = partial(normalized, mean, std), Port(port.name, "float32", port.shape)
                other = replace(own, run=run, port=fed, feed={"color": color, "layout": layout})
                yield f"`model.color: {color}` and the input in {name}", other
