"""Judging a blob in the emulator, and telling rounding from miscompilation.

1. With float32 between its stages, a blob differs from its model only by its FP16 constants and by the
   compiler's faults. Up to the tolerance, it is right.
2. Beyond that, the limit is what rounding the constants does to the same network in onnxruntime, on the
   same input. What that does not explain is a wrong stage, and fails.
3. With FP16 between its stages, as on the device, the error is a figure, and may earn a warning.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from modelbuild.api.errors import Unsupported
from modelbuild.api.lazy import np
from modelbuild.api.step import Job, Result
from modelbuild.check.verify import compare
from modelbuild.check.verify.samples import Tensors
from modelbuild.graph.run import RunError
from modelbuild.targets.myriad import fp16, limits
from modelbuild.targets.myriad.emulator.errors import Damaged
from modelbuild.targets.myriad.emulator.reader import Blob
from modelbuild.targets.myriad.limits import Case, Errors, Limits

EMULATOR = "modelbuild's emulator"
DRAWS = 6
"""The most ways of rounding that are tried. An index or a threshold may tip over in only some."""

Run = Future[Tensors]


def verify(job: Job, blob: Blob) -> Result:
    """Raise `Mismatch` or `Unsupported`, or return the figures."""
    allowed = Limits.of(job)
    judge = Judge(blob, allowed, "the blob")
    exact, rounded = (
        compare.Comparison(allowed.outline, max(allowed.tolerance, compare.FP16)) for _ in range(2)
    )
    failures = []
    for case, unrounded, halved in _started(judge, limits.cases(job)):
        job.progress(f"emulating {case.description}")
        if halved is None:
            # Such an input may put an index out of range, which says nothing of the real ones.
            with contextlib.suppress(Unsupported):
                judge.run(case, unrounded)
            continue
        exact.add(judge.run(case, unrounded), case.sample)
        try:
            rounded.add(halved.result(), case.sample)
        except (Unsupported, Damaged) as error:
            failures.append(f"the blob fails on {case.description} once its tensors are FP16: {error}")
    judge.decide()

    in_fp16 = {name: allowed.error(difference) for name, difference in rounded.differences.items()}
    figures = _figures(judge, exact, in_fp16)
    warnings = [*failures[:1], *exact.warnings("the blob", bool(allowed.given))]
    is_compared = len(exact.blind()) < len(judge.worst)
    summary = _verdict(judge, figures, in_fp16) if is_compared else "runs, not compared"
    return Result(
        f"the blob ran emulated, not on a device: {summary}",
        warnings=warnings + _rounding_warnings(judge, in_fp16),
        verification=figures,
        facts={"verified": "emulated" if is_compared else "no"},
    )


def _started(judge: Judge, cases: Iterable[Case]) -> Iterator[tuple[Case, Run, Run | None]]:
    """Each case with its run in float32 and, unless it is faint, in FP16. The next case's are under way."""
    from threadpoolctl import threadpool_limits

    # A stage is too small to gain from threads of its own.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(2) as pool:
        waiting = []
        for case in cases:
            unrounded = pool.submit(judge.outputs, case)
            waiting.append(
                (case, unrounded, None if case.is_faint else pool.submit(judge.outputs, case, True))
            )
            if len(waiting) > 1:
                yield waiting.pop(0)
        yield from waiting


def _verdict(judge: Judge, figures: dict[str, Any], in_fp16: Errors) -> str:
    """An error that rounding explains fails no build, but a large one is not called verified."""
    error = max(judge.worst.values())
    if error > max(judge.limits.tolerance, fp16.NOTABLE):
        return f"error {error:.2g}, which the rounding of its constants explains"
    verdict = compare.verdict(figures | {"tolerance": compare.rounded(judge.widest)})
    return f"{verdict}; in FP16 {max(in_fp16.values(), default=math.inf):.2g}"


def _figures(judge: Judge, exact: compare.Comparison, in_fp16: Errors) -> dict[str, Any]:
    is_widened = judge.widest > max(judge.limits.tolerance, compare.FP16)
    reason = "the model magnifies the rounding of its constants" if is_widened else judge.limits.reason
    return {
        "samples": exact.count,
        "tolerance": fp16.figure(judge.widest),
        "error": fp16.figure(max(judge.worst.values())),
        "outputs": {name: fp16.figure(value) for name, value in judge.worst.items()},
        "fp16_error": fp16.figure(max(in_fp16.values(), default=math.inf)),
        "fp16_outputs": {name: fp16.figure(value) for name, value in in_fp16.items()},
        "ran_on": EMULATOR,
        **({"widened": reason} if reason else {}),
        **({"not_compared": list(blind)} if (blind := exact.blind()) else {}),
    }


def _rounding_warnings(judge: Judge, in_fp16: Errors) -> list[str]:
    def effect(errors: Errors) -> str:
        name = max(errors, key=errors.__getitem__)
        return f'"{name}" ' + (
            f"by {errors[name]:.1%}" if math.isfinite(errors[name]) else "to NaN or infinity"
        )

    if max(judge.worst.values()) > max(judge.limits.tolerance, compare.FP16):
        return [
            f"rounding the constants of the blob to FP16 changes the output {effect(judge.worst)}. "
            "A compiler fault of that size would go unseen: give real inputs under `verify.samples`."
        ]
    if max(in_fp16.values(), default=0) > max(judge.limits.tolerance, fp16.NOTABLE):
        return [f"in the emulator, FP16 changes the output {effect(in_fp16)}."]
    return []


@dataclass
class _Doubt:
    """A case with errors above the tolerance, and the most that rounding has explained of each so far."""

    case: Case
    errors: Errors
    allowed: Errors

    def widen(self, explained: Errors) -> None:
        _keep_worst(self.allowed, {name: explained.get(name, 0.0) for name in self.beyond})

    @property
    def beyond(self) -> list[str]:
        return [name for name, error in self.errors.items() if error > self.allowed[name]]


class Judge:
    """Runs a blob on cases, and then decides whether rounding explains their errors."""

    def __init__(self, blob: Blob, limits: Limits, what: str) -> None:
        """`what` begins the messages."""
        from modelbuild.targets.myriad.emulator.machine import Emulator

        self._emulator, self.limits, self._what = Emulator(blob), limits, what
        self._doubts: list[_Doubt] = []
        self.worst: Errors = {}
        """On the samples. Faint inputs can fail a blob, but are no part of its figures."""
        self.widest = limits.tolerance
        """The largest limit that a sample has needed."""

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

    def run(self, case: Case, started: Run | None = None) -> Tensors:
        """With float32 between the stages."""
        try:
            results = started.result() if started else self.outputs(case)
        except Damaged as contradiction:
            raise compare.Mismatch(str(contradiction), case.sample) from None
        errors = self.limits.errors(results, case.sample.outputs, case)
        if not case.is_faint:
            _keep_worst(self.worst, errors)
        doubt = _Doubt(case, errors, dict.fromkeys(errors, self.limits.tolerance))
        self._doubts += self._unexplained([doubt], [case.explained])
        return results

    def decide(self) -> None:
        """Raise `Mismatch` for the first case whose error the rounding of constants does not explain."""
        with contextlib.suppress(RunError):
            for draw in range(DRAWS):
                if cases := [doubt.case for doubt in self._doubts]:
                    self._doubts = self._unexplained(self._doubts, [*self.limits.explained(cases, draw)])
        for doubt in self._doubts:
            name = doubt.beyond[0]
            raise compare.Mismatch(
                f'{self._what} changes the output "{name}": error {doubt.errors[name]:.2g} on '
                f"{doubt.case.description}, where rounding explains {doubt.allowed[name]:.2g}.",
                doubt.case.sample,
            )

    def _unexplained(self, doubts: list[_Doubt], explained: list[Errors]) -> list[_Doubt]:
        for doubt, errors in zip(doubts, explained, strict=True):
            doubt.widen(errors)
            if not doubt.case.is_faint:
                self.widest = max(self.widest, *doubt.allowed.values())
        return [doubt for doubt in doubts if doubt.beyond]


def _keep_worst(worst: Errors, errors: Errors) -> None:
    worst.update({name: max(error, worst.get(name, 0.0)) for name, error in errors.items()})
