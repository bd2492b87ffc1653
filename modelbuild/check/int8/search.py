"""Quantizing as much of a model as its outputs can bear, whatever the format.

The goal is `min_snr` and, if the recipe has it, `evaluate.max_drop`. The search ends as soon as it is met:

1. Each of `layers.choices`, in each of the tool's variants. Here no channel may be weak either.
2. The least noisy of those, with narrower ranges.
3. The least noisy so far, with the fewest of the most sensitive layers in float. One stays in INT8.
"""

from __future__ import annotations

import bisect
import itertools
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from rich import filesize

from modelbuild.api.errors import listed
from modelbuild.api.model import Model
from modelbuild.api.step import Job, Output, Result
from modelbuild.api.target import Upstream
from modelbuild.check.artifact import runner
from modelbuild.check.diff import explain
from modelbuild.check.int8 import held_back, quality, ranges, sensitivity
from modelbuild.check.int8.layers import Layer, choices, decoding, masking
from modelbuild.check.verify import samples
from modelbuild.check.verify.compare import Mismatch
from modelbuild.check.verify.samples import Sample
from modelbuild.graph import files

if TYPE_CHECKING:
    from modelbuild.check.evaluate.goal import Goal

GAIN = 0.9
"""A measure that misses the goal is kept if it leaves no more than this share of the noise."""
RANKING_SAMPLES = 8
SEVEN_BITS = "weights were limited to 7 bits"
"""The words for a variant. On x86 without VNNI, products of 8-bit weights can saturate."""


@dataclass(frozen=True)
class Quantized:
    artifact: Model
    in_float: list[Layer]
    """The layers that compute in float, by choice or because the quantizer cannot take them."""


class Quantize(Protocol):
    def __call__(self, kept: list[Layer], folder: Path, method: str = ranges.EXTREMES) -> Quantized:
        """Quantize all but these layers, into that empty folder, with ranges measured by `method`."""


def inputs(upstream: Upstream, target: str) -> dict[str, Output]:
    """What an INT8 step reads."""
    calibration = upstream.calibration_for(("targets", target, "precision"))
    return {"model": upstream.model, "reference": upstream.reference, "calibration": calibration}


def deliver(
    job: Job,
    layers: Sequence[Layer],
    quantize: Quantize,
    variants: Mapping[str, Quantize] | None = None,
    rough: Quantize | None = None,
) -> Result:
    """Leave the best model in `job.out`. `layers` are in graph order.

    `variants` are further ways to quantize, by the words for them. `rough` is a quicker
    one, which only ranks the layers.
    """
    from modelbuild.check.evaluate import goal

    with goal.of(job) as wanted:
        search = _Search(job, layers, wanted)
        search.try_choices({"": quantize, **(variants or {})})
        if search.best.missed:
            search.try_ranges()
        if search.best.missed:
            search.try_sensitive(rough)
    best = search.best
    layer_errors = _explained(job, best, search.floor)
    for path in best.model.artifact.path.parent.iterdir():
        path.rename(job.out / path.name)
    measures = " and ".join(best.plan.measures)
    notes = [f"In plain INT8 {search.first_flaw}, so {measures}."] if measures else []
    result = _result(job, best, search.floor, notes, layer_errors)
    if len(best.model.in_float) == len(layers):
        result.warnings.append("No node could be quantized: the whole model stayed in float.")
    elif best.plan.sensitive and 2 * _weights(best.model.in_float) > _weights(layers):
        result.warnings.append("Most of the weights stayed in float, so INT8 gains little over fp16.")
    return result


@dataclass(frozen=True)
class _Plan:
    quantize: Quantize
    kept: list[Layer]
    words: list[str]
    """How it departs from plain INT8, apart from `sensitive`."""
    sensitive: Sequence[Layer] = ()

    @property
    def measures(self) -> list[str]:
        names = ", ".join(layer.title for layer in self.sensitive if layer.heavy)
        last = names and f"the most sensitive layers were left in float: {names}"
        return list(filter(None, (*self.words, last)))


@dataclass(frozen=True)
class _Attempt:
    plan: _Plan
    model: Quantized
    measured: quality.Quality
    missed: str | None
    """How it misses the goal."""


class _Search:
    """Only the best attempt is kept, in memory and on disk."""

    best: _Attempt
    first_flaw: str

    def __init__(self, job: Job, layers: Sequence[Layer], wanted: Goal | None) -> None:
        self._job, self._layers, self._wanted = job, layers, wanted
        self._grading = held_back.Grading(job.inputs["reference"], job.inputs["calibration"])
        self.floor = quality.FLOOR if job.options["min_snr"] is None else job.options["min_snr"]

    def try_choices(self, ways: Mapping[str, Quantize]) -> None:
        always = [*masking(self._layers), *decoding(self._layers)]
        for number, ((choice, kept), way) in enumerate(itertools.product(choices(self._layers), ways)):
            attempt = self._attempt(_Plan(ways[way], [*always, *kept], [choice, way]))
            weak = (
                f"the channel {each.name} has {each.snr} dB" for each in attempt.measured.weak(self.floor)
            )
            flaw = attempt.missed or next(weak, "")
            if number:
                self._offer(attempt, is_better=not flaw)
            else:
                self.best, self.first_flaw = attempt, flaw
            if not flaw:
                return

    def try_ranges(self) -> None:
        base = self.best.plan
        for method in ranges.NARROWER:
            if self.best.missed:
                quantize = partial(base.quantize, method=method)
                self._offer(self._attempt(_Plan(quantize, base.kept, [*base.words, method])))

    def try_sensitive(self, rough: Quantize | None) -> None:
        base, few = self.best.plan, list(itertools.islice(self._grading, RANKING_SAMPLES))

        def noise_of(only: list[Layer]) -> float:
            self._job.progress(f"measuring what INT8 costs at {only[0].title}")
            model, measured = self._measure(rough or base.quantize, _without(self._layers, only), few)
            _discard(model)
            return measured.noise(self.floor)

        groups = sensitivity.ranked(_without(self._layers, base.kept), noise_of)

        def meets_goal(count: int) -> bool:
            attempt = self._attempt(replace(base, sensitive=[*itertools.chain(*groups[:count])]))
            self._offer(attempt, is_better=not attempt.missed)
            return not attempt.missed

        bisect.bisect(range(1, len(groups)), False, key=meets_goal)

    def _measure(
        self, quantize: Quantize, kept: list[Layer], cases: Iterable[Sample]
    ) -> tuple[Quantized, quality.Quality]:
        model = quantize(kept, Path(tempfile.mkdtemp(dir=self._job.scratch)))
        return model, quality.measure(runner(model.artifact), cases)

    def _attempt(self, plan: _Plan) -> _Attempt:
        model, measured = self._measure(plan.quantize, [*plan.kept, *plan.sensitive], self._grading)
        missed, wanted = measured.failure(self.floor), self._wanted
        if not missed and wanted and (drop := wanted.drop(runner(model.artifact))) > wanted.max_drop:
            missed = f"{wanted.metric} falls by {drop:.3f}"
        return _Attempt(plan, model, measured, missed)

    def _offer(self, attempt: _Attempt, is_better: bool = False) -> None:
        def rank(each: _Attempt, share: float) -> tuple[bool, bool, float]:
            noise = share * each.measured.noise(self.floor) if each.missed else 0
            return bool(each.missed), bool(each.measured.failure(self.floor)), noise

        if is_better or rank(attempt, 1) < rank(self.best, GAIN):
            self.best, attempt = attempt, self.best
        _discard(attempt.model)


def _without(layers: Sequence[Layer], others: Iterable[Layer]) -> list[Layer]:
    names = {layer.name for layer in others}
    return [layer for layer in layers if layer.name not in names]


def _weights(layers: Iterable[Layer]) -> int:
    return sum(layer.weights for layer in layers)


def _discard(model: Quantized) -> None:
    shutil.rmtree(model.artifact.path.parent)


def _explained(job: Job, attempt: _Attempt, floor: float) -> list[dict[str, Any]]:
    """The error of each layer or, if the attempt is of no use, a failure that says where it goes wrong."""
    source, artifact = job.inputs["model"] / files.MODEL, attempt.model.artifact
    sample = next(samples.stream(job.inputs["reference"]))
    if failure := attempt.measured.failure(floor):
        failure += ", even with its most sensitive layers in float" if attempt.plan.sensitive else ""
        advice = "Calibrate on samples like those that the model will meet, use fp16, or lower `min_snr`."
        with explain.first_divergence(source, artifact):
            raise Mismatch(f"INT8 loses too much: {failure}.\n{advice}", sample)
    return explain.layer_errors(source, artifact, sample.inputs)


def _result(
    job: Job, attempt: _Attempt, floor: float, notes: list[str], layers: list[dict[str, Any]]
) -> Result:
    model, measured = attempt.model, attempt.measured
    figures = measured.figures(floor)
    size, float_size = (
        sum(path.stat().st_size for path in folder.iterdir()) for folder in (job.out, job.inputs["model"])
    )
    summary = [f"int8, {filesize.decimal(size)} ({size / float_size:.0%} of float)"]
    if measured.signals:
        summary.append(
            "verified, SNR {snr_db} dB (worst channel {worst_channel_snr_db} dB)".format(**figures)
        )
    summary += [f'{share:.1%} of "{name}" changes' for name, share in measured.changed.items()]
    in_float = list(map(str, model.in_float))
    if in_float:
        notes = [*notes, f"Stayed in float: {listed(in_float)}."]
    weak = [f"{channel.name} ({channel.snr} dB)" for channel in measured.weak(floor)]
    warnings = [f"INT8 leaves these channels weak: {listed(weak, 5)}."] if weak else []
    facts = {"float_nodes": in_float, "layers": layers, "size_ratio": round(size / float_size, 3)}
    if sensitive := [layer.title for layer in attempt.plan.sensitive if layer.heavy]:
        facts["sensitive_layers"] = sensitive
    return Result(", ".join(summary), notes, warnings, figures, facts)
