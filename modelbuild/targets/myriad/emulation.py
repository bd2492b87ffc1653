"""Judging a blob in the emulator, and telling rounding from miscompilation.

1. With float32 between its stages, a blob differs from its model only by its FP16 constants and by the
   compiler's faults. Up to `TOLERANCE`, it is right.
2. Beyond that, the limit is what rounding the constants does to the same network in onnxruntime, on the
   same input. What that does not explain is a wrong stage, and fails.
3. With FP16 between its stages, as on the device, the error is a figure, and may earn a warning.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from modelbuild.api.errors import BuildError, Unsupported, listed
from modelbuild.api.lazy import np
from modelbuild.api.step import Job, Result
from modelbuild.check.verify import compare, measure
from modelbuild.check.verify.coverage import Coverage
from modelbuild.check.verify.detections import Detections
from modelbuild.check.verify.samples import Sample, Tensors
from modelbuild.graph import files, interface
from modelbuild.graph.run import RunError, Session
from modelbuild.graph.varying import varying
from modelbuild.targets.myriad import cpu, faint, fp16, rounding
from modelbuild.targets.myriad.emulator.errors import Damaged
from modelbuild.targets.myriad.emulator.reader import Blob

EMULATOR = "modelbuild's emulator"
TOLERANCE = 2e-3
"""A few roundings of a constant to FP16, each of which can move a result by 0.0005."""
MARGIN = 1.5
"""On top of the exaggeration in `rounding.disturb_constants`."""
DRAWS = 6
"""The most ways of rounding that are tried. An index or a threshold may tip over in only some."""

Errors = dict[str, float]
"""By output."""


@dataclass(frozen=True)
class Case:
    description: str
    sample: Sample
    sizes: Mapping[str, float] = field(default_factory=dict)
    """For a faint input: each output's usual size, since its own may be mere noise."""


@dataclass
class _Finding:
    case: Case
    errors: Errors
    limits: Errors

    @property
    def beyond(self) -> list[str]:
        return [name for name, error in self.errors.items() if error > self.limits[name]]


def verify(job: Job, blob: Blob, what: str) -> Result:
    """Raise `Mismatch` or `Unsupported`, or return the figures. `what` begins the messages."""
    judge, coverage = Judge(blob, job.inputs["model"], job.options["tolerance"], what), Coverage()
    in_fp16: Errors = {}
    warnings, first, count = [], None, 0
    for count, sample in enumerate(cpu.fitting_samples(job, judge.inputs), 1):
        first, case = first or sample, Case(f"sample {count}", sample)
        coverage.add(sample.outputs)
        judge.run(case)
        try:
            _keep_worst(in_fp16, judge.errors(judge.outputs(case, rounding=True), sample.outputs, case))
        except (Unsupported, Damaged) as failure:
            warnings = [f"{what} fails on {case.description} once its tensors are rounded to FP16: {failure}"]
    if first is None:
        raise BuildError(f"no sample fits the inputs of {what}.", ("verify", "samples"))
    sizes = {name: _size(value) for name, value in first.outputs.items()}
    for description, sample in faint.samples(job.inputs["source"], first):
        # Such an input may put an index out of range, which says nothing of the real ones.
        with contextlib.suppress(Unsupported):
            judge.run(Case(description, sample, sizes))
    judge.decide()

    blind = {name: state for name, state in coverage.blind().items() if name in judge.varying}
    if blind:
        outputs = listed((f'"{name}" is {state}' for name, state in blind.items()), 5)
        warnings.append(f"{what} is not compared where, on every sample, {outputs}. Give `verify.samples`.")
    error, rounded = max(judge.worst.values()), max(in_fp16.values(), default=math.inf)
    warnings += _rounding_warnings(what, judge, in_fp16)
    figures = {
        "samples": count,
        "tolerance": fp16.figure(judge.widest),
        "error": fp16.figure(error),
        "outputs": {name: fp16.figure(value) for name, value in judge.worst.items()},
        "fp16_error": fp16.figure(rounded),
        "fp16_outputs": {name: fp16.figure(value) for name, value in in_fp16.items()},
        "ran_on": EMULATOR,
    } | ({"not_compared": list(blind)} if blind else {})
    is_compared = len(blind) < len(judge.worst)
    verdict = f"verified, error {error:.2g}, in FP16 {rounded:.2g}" if is_compared else "runs, not compared"
    return Result(
        f"{what} ran emulated, not on a device: {verdict}",
        warnings=warnings,
        verification=figures,
        facts={"verified": "emulated" if is_compared else "no"},
    )


def _rounding_warnings(what: str, judge: Judge, in_fp16: Errors) -> list[str]:
    def effect(errors: Errors) -> str:
        name = max(errors, key=errors.__getitem__)
        return f'"{name}" ' + (
            f"by {errors[name]:.1%}" if math.isfinite(errors[name]) else "to NaN or infinity"
        )

    if max(judge.worst.values()) > max(judge.tolerance, compare.FP16):
        return [
            f"rounding the constants of {what} to FP16 changes the output {effect(judge.worst)}. "
            "A compiler fault of that size would go unseen: give real inputs under `verify.samples`."
        ]
    if max(in_fp16.values(), default=0) > max(judge.tolerance, fp16.NOTABLE):
        return [f"in the emulator, FP16 changes the output {effect(in_fp16)}."]
    return []


class Judge:
    """Runs a blob on cases, and then decides whether rounding explains their errors."""

    def __init__(self, blob: Blob, network: Path, given: float | None, what: str) -> None:
        from modelbuild.targets.myriad.emulator.machine import Emulator

        self._emulator, self._network, self._what = Emulator(blob), network, what
        outline = files.load_outline(network / files.MODEL)
        self._detections = Detections.of(outline)
        self._doubts: list[_Finding] = []
        self.inputs = interface.inputs(outline)
        self.varying = varying(outline)
        self.tolerance = max(given or 0, compare.FP16 if compare.computes_in_fp16(outline) else TOLERANCE)
        self.worst: Errors = {}
        """On the samples. Faint inputs can fail a blob, but are no part of its figures."""
        self.widest = self.tolerance

    def outputs(self, case: Case, rounding: bool = False) -> Tensors:
        """A blob has no scalars, so they get back their rank."""
        results = self._emulator.run(case.sample.inputs, rounding=rounding)
        for name, expected in case.sample.outputs.items():
            if name not in results:
                raise compare.Mismatch(f'{self._what} has no output "{name}".', case.sample)
            if results[name].size == np.size(expected) <= 1:
                results[name] = results[name].reshape(np.shape(expected))
            if results[name].dtype == np.float16:
                results[name] = results[name].astype(np.float32)
        return results

    def errors(self, actual: Tensors, expected: Tensors, case: Case) -> Errors:
        """An output with another number of rows has the error 1."""
        actual, expected = ({name: side[name] for name in case.sample.outputs} for side in (actual, expected))
        actual, expected = self._detections.aligned(actual, expected, self.tolerance)
        errors = {}
        for name, wanted in expected.items():
            fits = np.shape(actual[name]) == np.shape(wanted)
            errors[name] = measure.error(actual[name], wanted) if fits else 1.0
            if name in case.sizes:
                errors[name] *= min(_size(wanted) / case.sizes[name], 1)
        return errors

    def run(self, case: Case) -> None:
        errors = self.errors(self.outputs(case), case.sample.outputs, case)
        if not case.sizes:
            _keep_worst(self.worst, errors)
        if (finding := _Finding(case, errors, dict.fromkeys(errors, self.tolerance))).beyond:
            self._doubts.append(finding)

    def decide(self) -> None:
        """Raise `Mismatch` for the first case whose error the rounding of constants does not explain."""
        doubts = self._doubts
        with contextlib.suppress(RunError):
            plain = Session(self._network) if doubts else None
            exact = {id(doubt): plain(doubt.case.sample.inputs) for doubt in doubts if plain}
            del plain
            for draw in range(DRAWS):
                if doubts:
                    self._widen(doubts, draw, lambda doubt: exact[id(doubt)])
                    doubts = [doubt for doubt in doubts if doubt.beyond]
        for doubt in doubts:
            name = doubt.beyond[0]
            raise compare.Mismatch(
                f'{self._what} changes the output "{name}": error {doubt.errors[name]:.2g} on '
                f"{doubt.case.description}, where rounding explains {doubt.limits[name]:.2g}.",
                doubt.case.sample,
            )
        limits = (max(doubt.limits.values()) for doubt in self._doubts if not doubt.case.sizes)
        self.widest = max((self.tolerance, *limits))

    def _widen(self, doubts: list[_Finding], draw: int, exact: Callable[[_Finding], Tensors]) -> None:
        model = files.load(self._network)
        rounding.disturb_constants(model, draw)
        session = Session(model)
        del model
        for doubt in doubts:
            with contextlib.suppress(RunError):
                moved = self.errors(session(doubt.case.sample.inputs), exact(doubt), doubt.case)
                _keep_worst(doubt.limits, {name: MARGIN * moved[name] for name in doubt.beyond})


def _keep_worst(worst: Errors, errors: Errors) -> None:
    worst.update({name: max(error, worst.get(name, 0.0)) for name, error in errors.items()})


def _size(values: np.ndarray) -> float:
    sizes = np.abs(np.asarray(values, np.float32))
    return float(sizes.max(where=np.isfinite(sizes), initial=0)) or 1.0
