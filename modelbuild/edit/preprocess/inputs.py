"""What the checks before `preprocess` run on: the recipe's samples, and seeded inputs in the feed's range."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.port import Port
from modelbuild.api.step import Input, Job, Step
from modelbuild.check.verify import files as sample_files
from modelbuild.check.verify import frames, seeded
from modelbuild.check.verify.samples import Runner, Sample, Tensors, digest
from modelbuild.edit.preprocess import plain
from modelbuild.edit.preprocess.options import Preprocess
from modelbuild.edit.preprocess.pipeline import Pipeline, feed_ports, pipelines
from modelbuild.graph.run import RunError

OPTION = "check_inputs"
WANTED: dict[str, Any] = {OPTION: {}}
"""Among a step's options, asks the planner for the recipe's samples and the feed's range."""
PREFIX = "verify.samples"
MOST_FILES = 32
"""These checks hold their samples in memory. Of more files, they take an even spread."""
USUAL = (0.5, 8)
"""The sizes of input that plain seeded samples stand for."""


def filled_in(
    step: Step,
    sections: Mapping[str, Preprocess],
    given: Sequence[Input],
    sizes: Mapping[str, int],
    renamed: Mapping[str, str],
) -> Step:
    """`step`, with what `CheckInputs` reads, if its options include `WANTED`.

    `renamed` has the names that surgery gives to tensors in the end. Without samples, the step gets only
    each input's size as a power of two, so that a new mean does not redo it.
    """
    if OPTION not in step.options:
        return step
    scales = {name: scale for name, section in sections.items() if (scale := _scale(section))}
    options: dict[str, Any] = {"sizes": dict(sizes), "scales": scales}
    if given:
        options["preprocess"] = {name: section.plain() for name, section in sections.items()}
    if given or scales:
        options["renamed"] = dict(renamed)
    return replace(
        step,
        options={**step.options, OPTION: options},
        inputs={**step.inputs, **{f"{PREFIX} {index}": item for index, item in enumerate(given)}},
        tools=tuple(dict.fromkeys((*step.tools, "numpy", "pillow"))),
    )


def _scale(section: Preprocess) -> float | None:
    if section.feed_range is None:
        return None
    low, high = (end / section.divide for end in section.feed_range)
    farthest = max(abs(end - mean) for end in (low, high) for mean in section.mean)
    scale = 2.0 ** math.ceil(math.log2(max(farthest, abs(high - low)) / min(map(abs, section.std))))
    return None if USUAL[0] <= scale <= USUAL[1] else scale


class CheckInputs:
    """The inputs for one job."""

    def __init__(self, job: Job) -> None:
        self._options = job.options.get(OPTION, {})
        self.sizes: Mapping[str, int] = self._options.get("sizes", {})
        paths = sample_files.find(path for name, path in job.inputs.items() if name.startswith(PREFIX))
        self._paths = paths[:: math.ceil(len(paths) / MOST_FILES) or 1]

    def record(self, run: Runner, ports: Sequence[Port], own: Sequence[Tensors] = ()) -> list[Sample]:
        """Seeded samples first, then the others. Raises RunError if the model runs on none.

        `own` is the inputs of the source's test data.
        """
        others = _that_run(run, [*own, *self.given(ports)])
        try:
            samples = seeded.record(run, ports, self.sizes)
        except BuildError as error:
            if not others:
                raise RunError(str(error)) from None
            return others
        samples += _that_run(run, self.in_range(samples[0].inputs)) + others
        return samples + seeded.revealing(run, ports, samples, {})

    def beyond(self, known: Sequence[Sample], run: Runner, ports: Sequence[Port]) -> list[Sample]:
        """The samples of the feed's range and of the recipe that are not `known` yet."""
        seen = {digest(sample.inputs) for sample in known}
        inputs = [*self.in_range(known[0].inputs), *self.given(ports)]
        return _that_run(run, [values for values in inputs if digest(values) not in seen])

    def in_range(self, like: Tensors) -> list[Tensors]:
        """`like` at the size that the feed gives it: throughout its range, bright, and signed in blocks."""
        known = self._options.get("scales", {})
        scales = {name: scale for name in like if (scale := known.get(self._final(name)))}
        if not any(like[name].dtype.kind == "f" for name in scales):
            return []
        return [
            seeded.redraw(like, seed, {name: (low * x, high * x) for name, x in scales.items()}, low < 0)
            for seed, (low, high) in enumerate(((0, 1), (0.75, 1), (-0.5, 0.5)))
        ]

    def given(self, ports: Sequence[Port]) -> Iterator[Tensors]:
        """The recipe's samples that fit. They are for the graph after surgery, which may take others."""
        finals = [replace(port, name=self._final(port.name)) for port in ports]
        known = self._options.get("preprocess", {})
        sections = {port.name: known[port.name] for port in finals if port.name in known}
        for path in self._paths:
            with contextlib.suppress(BuildError):
                found = pipelines(sections, finals)
                values = bare(read(path, finals, found), found)
                yield {port.name: values[final.name] for port, final in zip(ports, finals, strict=True)}

    def _final(self, name: str) -> str:
        return self._options.get("renamed", {}).get(name, name)


def _that_run(run: Runner, inputs: Sequence[Tensors]) -> list[Sample]:
    samples = []
    for values in inputs:
        with contextlib.suppress(RunError):
            samples.append(Sample(values, run(values)))
    return samples


def bare(sent: Tensors, found: Mapping[str, Pipeline]) -> Tensors:
    """What the network gets when the application sends this."""
    return {name: plain.apply(found[name], x) if name in found else x for name, x in sent.items()}


def resent(value: np.ndarray, old: Pipeline, new: Pipeline) -> np.ndarray:
    """What one feed sends, as another feed of the same input would send it."""
    if old.options.feed == new.options.feed:
        return value
    feed: dict[str, Any] = {"color": old.frame}
    if new.options.feed.size:
        dims = dict(
            zip(old.feed.layout, old.feed.port.shape or () if old.frame else value.shape, strict=True)
        )
        feed["size"] = {"height": dims["H"], "width": dims["W"]}
    gain = new.options.divide / old.options.divide
    before, after = ((each.options.feed_range or (0,))[0] for each in (old, new))
    steps = {"feed": feed, "model": {"color": "RGB"}, "divide": 1 / gain, "mean": before * gain - after}
    image = plain.apply(Pipeline(old.feed, new.feed, Preprocess.model_validate(steps)), value)
    return frames.packed(image, new.sent, {"color": new.frame, "layout": new.feed.layout})


def read(path: Path, ports: Sequence[Port], found: Mapping[str, Pipeline], may_guess: bool = True) -> Tensors:
    """A file as the application sends it. `ports` are the network's.

    Where no `feed.range` is given and an image exceeds what its normalization is for, it is scaled to that
    if `may_guess`. A float check holds on any input; calibration does not.
    """
    sent = feed_ports(found, list(ports))
    feeds = {name: each.options.model.plain() | each.options.feed.plain() for name, each in found.items()}
    values = sample_files.read(path, sent, feeds).inputs
    whites = {
        name: white
        for name, each in found.items()
        if sample_files.is_image(path) and values[name].dtype.kind == "f" and not each.options.feed.range
        if (white := each.options.implied_white) and values[name].max() > white
    }
    for name, white in whites.items():
        if not may_guess:
            raise BuildError(
                f'{path.name} has values up to {values[name].max():g}, and the normalization of "{name}" is '
                f"for 0..{white}. Say what the application sends, such as `range: [0, {white}]` in `feed`: "
                "INT8 cannot be calibrated without `feed.range`.",
                ("preprocess", name, "feed"),
            )
        feeds[name]["range"] = (0, white)
    return sample_files.read(path, sent, feeds).inputs if whites else values
