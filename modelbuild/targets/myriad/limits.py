"""How far a right blob may be from its model: `TOLERANCE`, or what the rounding of its constants explains.

None of this needs the blob. So it is a step of its own, which runs beside the compiler, and not again
for new shaves.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.step import Job, Result
from modelbuild.check.verify import compare, samples
from modelbuild.check.verify.measure import Difference
from modelbuild.check.verify.samples import Sample, Tensors
from modelbuild.graph import files, interface
from modelbuild.graph.run import RunError, Session
from modelbuild.targets.myriad import faint, rounding

FILE = "limits.json"
TOLERANCE = 2e-3
"""A few roundings of a constant to FP16, each of which can move a result by 0.0005."""
MARGIN = 1.5
"""On top of the exaggeration in `rounding.disturb_constants`."""

Errors = dict[str, float]
"""By output."""


@dataclass(frozen=True)
class Case:
    description: str
    sample: Sample
    sizes: Mapping[str, float] = field(default_factory=dict)
    """For a faint input: each output's usual size, since its own may be mere noise."""
    explained: Errors = field(default_factory=dict)
    """By the first way of rounding the constants."""

    @property
    def is_faint(self) -> bool:
        return bool(self.sizes)


class Limits:
    """For the `network` that the compiler is given. `source` is that graph before legalisation."""

    def __init__(self, network: Path, source: Path, given: float | None) -> None:
        self._network, self.given = network, given
        self.outline = files.load_outline(source / files.MODEL)
        usual, self.reason = (given, "") if given else compare.default_tolerance("converted", self.outline)
        self.tolerance = max(usual, TOLERANCE)
        self._aligned = compare.Comparison(self.outline, self.tolerance).aligned

    @classmethod
    def of(cls, job: Job) -> Limits:
        return cls(job.inputs["model"], job.inputs["source"], job.options["tolerance"])

    def error(self, difference: Difference) -> float:
        """A recipe's tolerance is a share of the whole output."""
        return difference.whole if self.given else difference.error

    def errors(self, actual: Tensors, expected: Tensors, case: Case) -> Errors:
        """An output with another number of rows has the error 1."""
        actual, expected = self._aligned(actual, {name: expected[name] for name in case.sample.outputs})
        errors = {}
        for name, wanted in expected.items():
            difference = Difference()
            difference.add(actual[name], wanted)
            errors[name] = self.error(difference)
            if case.is_faint:
                errors[name] *= min(_size(wanted) / case.sizes[name], 1)
        return errors

    def explained(self, cases: Iterable[Case], draw: int) -> Iterator[Errors]:
        """For each case, the error that one way of rounding the constants explains."""
        model = files.load(self._network)
        rounding.disturb_constants(model, draw)
        disturbed = Session(model)
        del model
        for case in cases:
            try:
                moved = self.errors(disturbed(case.sample.inputs), self._exact(case.sample.inputs), case)
            except RunError:
                moved = {}
            yield {name: MARGIN * error for name, error in moved.items()}

    @cached_property
    def _exact(self) -> Session:
        """Not the reference: what the network itself gets wrong must not pass for rounding."""
        return Session(self._network)


def run(job: Job) -> Result:
    first = next(fitting_samples(job), None)
    if first is None:
        raise BuildError("no sample fits the inputs of the blob.", ("verify", "samples"))
    faded = dict(faint.samples(job.inputs["source"], first))
    samples.save(faded.values(), job.out)
    explained: list[Errors] = []
    with contextlib.suppress(RunError):
        explained += Limits.of(job).explained(_cases(job, job.out, list(faded)), draw=0)
    (job.out / FILE).write_text(json.dumps({"faint": list(faded), "explained": explained}), encoding="utf-8")
    added = ", with a low-contrast and a flat input" if faded else ""
    return Result(f"measured what FP16 constants explain{added}")


def cases(job: Job) -> Iterator[Case]:
    """The samples and then the faint inputs, for a step that reads this one's output as `limits`."""
    stored = json.loads((job.inputs["limits"] / FILE).read_bytes())
    explained = iter(stored["explained"])
    for case in _cases(job, job.inputs["limits"], stored["faint"]):
        yield replace(case, explained=next(explained, {}))


def fitting_samples(job: Job) -> Iterator[Sample]:
    """The reference's, but for those of another size: a dynamic batch has become 1."""
    ports = interface.inputs(files.load_outline(job.inputs["model"] / files.MODEL))
    return (sample for sample in samples.stream(job.inputs["reference"]) if sample.fits(ports))


def _cases(job: Job, folder: Path, descriptions: list[str]) -> Iterator[Case]:
    sizes: dict[str, float] = {}
    for number, sample in enumerate(fitting_samples(job), 1):
        sizes = sizes or {name: _size(value) for name, value in sample.outputs.items()}
        yield Case(f"sample {number}", sample)
    for description, sample in zip(descriptions, samples.stream(folder), strict=True):
        yield Case(description, sample, sizes)


def _size(values: np.ndarray) -> float:
    sizes = np.abs(np.asarray(values, np.float32))
    return float(sizes.max(where=np.isfinite(sizes), initial=0)) or 1.0
