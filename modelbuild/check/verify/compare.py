"""Whether a model gives the outputs that it should, and the one place that picks the tolerance."""

from __future__ import annotations

import contextlib
import copy
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import np, onnx
from modelbuild.api.step import Result
from modelbuild.check.verify import rounding
from modelbuild.check.verify.coverage import Coverage
from modelbuild.check.verify.detections import Detections
from modelbuild.check.verify.measure import Difference, error
from modelbuild.check.verify.samples import Runner, Sample, Tensors
from modelbuild.graph import files, walk
from modelbuild.graph.run import RunError, Session
from modelbuild.graph.varying import varying

__all__ = ["FP16", "FP32", "Mismatch", "check", "computes_in_fp16", "error", "rounded", "verdict", "verify"]

Precision = Literal["fp32", "converted", "fp16", "quantized"]
FP32 = 1e-4
FP16 = 1e-2
TOLERANCES: dict[Precision, float] = {"fp32": FP32, "converted": 1e-3, "fp16": FP16, "quantized": 0.1}
"""The largest error: for float32 sums in another order; for another framework's kernels; for float16 weights
or tensors; and for a quantized graph, in which every layer carries on what was rounded the other way."""
ROUNDING_MARGIN = 4
"""Two runtimes may differ by this many times what `rounding.rounded_otherwise` shows, up to `FP16`."""


class Mismatch(BuildError):
    """A model ran, and gave other results. `sample` shows it."""

    def __init__(self, message: str, sample: Sample) -> None:
        super().__init__(message)
        self.sample = sample


def verify(
    run: Runner,
    samples: Iterable[Sample],
    what: str,
    *,
    precision: Precision,
    given: float | None = None,
    model: onnx.ModelProto | Path | None = None,
    requantizes: bool = True,
) -> Result:
    """Run each sample once, in order. Raise `Mismatch`, or return a step's summary, warnings and figures.

    `what` begins the messages. `model` is an ONNX graph with the samples' inputs and outputs: it shows
    which outputs are detections, and what rounding explains. A quantized one has the tolerance
    "quantized", unless `requantizes` is false because the same kernels run both sides.

    `given`, the recipe's tolerance, is never widened. It is a share of a whole output's largest value, so
    a channel that exceeds it only by its own size gets a warning.
    """
    outline = files.load_outline(_file(model)) if isinstance(model, Path) else model
    tolerance, reason = (given, "") if given else default_tolerance(precision, outline, requantizes)
    comparison = Comparison(outline, tolerance)
    comparison.run(run, samples, what)
    blind = comparison.blind()
    limits = dict.fromkeys(comparison.differences, tolerance)
    errors = {name: each.whole if given else each.error for name, each in comparison.differences.items()}
    for name in (name for name in errors if errors[name] > tolerance):
        if model is not None and not given and errors[name] <= FP16:
            limits[name] = max(tolerance, _explained_by_rounding(name, comparison, model))
            reason = "the model magnifies float32's rounding"
        if errors[name] > limits[name]:
            number, sample = comparison.worst[name]
            place = "" if given else comparison.differences[name].worst()[1]
            raise Mismatch(
                f'{what} changes the output "{name}"{place and f" at {place}"}: error {errors[name]:.2g} '
                f"on sample {number}, where {limits[name]:g} is allowed.",
                sample,
            )

    if not errors or list(blind.values()) == ["NaN"] * len(errors):
        raise BuildError(
            f"{what} cannot be verified: no sample gives a number to compare. Give `verify.samples`."
        )
    figures = {
        "samples": comparison.count,
        "tolerance": max(limits.values()),
        "error": rounded(max(errors.values())),
        "outputs": {name: rounded(value) for name, value in errors.items()},
        **({"widened": reason} if reason else {}),
        **({"not_compared": list(blind)} if blind else {}),
    }
    warnings = comparison.warnings(what, bool(given))
    facts = {"verified": "no"} if len(blind) == len(errors) else {}
    return Result(verdict(figures), warnings=warnings, verification=figures, facts=facts)


def check(run: Runner, samples: Iterable[Sample], tolerance: float, what: str) -> dict[str, Any]:
    """The figures of `verify`, where there is no graph. A tolerance that is no default is the recipe's."""
    precision = next((name for name, default in TOLERANCES.items() if default == tolerance), None)
    given = None if precision else tolerance
    return verify(run, samples, what, precision=precision or "fp32", given=given).verification


def verdict(figures: dict[str, Any]) -> str:
    """The figures of `verify`, for a step's line of output."""
    blind = figures.get("not_compared", ())
    if blind and len(blind) == len(figures["outputs"]):
        return "runs, not compared"
    text = f"verified{f' but for {listed(blind, 3)}' if blind else ''}, error {figures['error']:.2g}"
    if "widened" in figures:
        text += f" (tolerance widened to {figures['tolerance']:g}: {figures['widened']})"
    return text


def rounded(value: float) -> float:
    """Two significant digits: more would only record how this CPU orders its sums."""
    return float(f"{value:.2g}")


def computes_in_fp16(model: onnx.ModelProto) -> bool:
    """Whether the model holds float16 weights or makes float16 tensors, and so is held to `FP16`."""
    half = onnx.TensorProto.FLOAT16
    casts = (
        item.i
        for node in walk.nodes(model)
        if node.op_type == "Cast"
        for item in node.attribute
        if item.name == "to"
    )
    return half in (tensor.data_type for tensor in walk.tensors(model)) or half in casts


def _file(model: Path) -> Path:
    return model / files.MODEL if model.is_dir() else model


def default_tolerance(
    precision: Precision, model: onnx.ModelProto | None, requantizes: bool = True
) -> tuple[float, str]:
    """With the reason, if it is wider than a float model's."""
    operators = {node.op_type for node in walk.nodes(model)} if model else ()
    if precision == "quantized" or (requantizes and "QuantizeLinear" in operators):
        return TOLERANCES["quantized"], "the model is quantized"
    if precision != "fp16" and model and computes_in_fp16(model):
        return FP16, "the model computes in float16"
    return TOLERANCES[precision], ""


class Comparison:
    """What the samples have shown so far. It keeps only the worst sample for each output."""

    def __init__(self, model: onnx.ModelProto | None, tolerance: float) -> None:
        self._tolerance = tolerance
        self._detections = Detections.of(model) if model else Detections()
        self._grids = rounding.grids(model) if model else {}
        self._varying = varying(model) | set(self._detections.picked) if model else None
        self._coverage = Coverage()
        self.count = 0
        self.differences: dict[str, Difference] = defaultdict(Difference)
        self.worst: dict[str, tuple[int, Sample]] = {}

    def run(self, run: Runner, samples: Iterable[Sample], what: str) -> None:
        for sample in samples:
            results = run(sample.inputs)
            actual, wanted = self._detections.trimmed(results, sample.outputs)
            for name, expected in wanted.items():
                if name not in results:
                    raise Mismatch(f'{what} has no output "{name}". It has: {listed(results)}.', sample)
                if (shape := np.shape(actual[name])) != np.shape(expected):
                    shapes = f"the shape {list(shape)}, not {list(np.shape(expected))}"
                    raise Mismatch(f'{what} gives the output "{name}" {shapes}.', sample)
            self.add(results, sample)

    def add(self, results: Tensors, sample: Sample) -> None:
        self.count += 1
        actual, wanted = self.aligned(results, sample.outputs)
        self._coverage.add(wanted)
        for name, expected in wanted.items():
            before = self.differences[name].error
            self.differences[name].add(actual[name], expected)
            if name not in self.worst or self.differences[name].error > before:
                self.worst[name] = self.count, sample

    def aligned(self, actual: Tensors, expected: Tensors) -> tuple[Tensors, Tensors]:
        actual, expected = (
            {name: np.asarray(side[name]) for name in expected} for side in (actual, expected)
        )
        actual, expected = self._detections.aligned(actual, expected, self._tolerance)
        return rounding.without_steps(actual, expected, self._grids)

    def blind(self) -> dict[str, str]:
        """An output that no input affects, such as a table of anchors, is rightly constant.

        So may the count of detections be, beside rows that vary.
        """
        found = self._coverage.blind()
        if self._detections.undecided >= self.count:
            found |= {
                name: "a choice among tied scores" for name in self._detections.picked if name in self.worst
            }
        has_rows = any(name in self.worst and name not in found for name in self._detections.picked)
        return {
            name: state
            for name, state in found.items()
            if (self._varying is None or name in self._varying)
            and not (has_rows and name in self._detections.picked)
        }

    def warnings(self, what: str, is_given: bool) -> list[str]:
        """Of outputs that were not compared, and of channels that only a given tolerance lets pass."""
        warnings = []
        if blind := self.blind():
            outputs = listed((f'"{name}" is {state}' for name, state in blind.items()), 5)
            warnings.append(
                f"on every sample {outputs}, so {what} is not compared there. "
                "Give `verify.samples` on which the model finds something."
            )
        for name, difference in self.differences.items() if is_given else ():
            worst, place = difference.worst()
            if difference.whole <= self._tolerance < worst:
                warnings.append(
                    f'{what} changes the small values of the output "{name}"{place and f" at {place}"}: '
                    f"error {worst:.2g} by their own size. "
                    "The recipe's tolerance, of the whole output, allows it."
                )
        return warnings


def _explained_by_rounding(name: str, comparison: Comparison, model: onnx.ModelProto | Path) -> float:
    """How far two right float32 runtimes may differ in this output, on its worst sample."""
    inputs = comparison.worst[name][1].inputs
    with contextlib.suppress(RunError):
        plain: Tensors = Session(model)(inputs)
        edited = rounding.rounded_otherwise(
            files.load(model) if isinstance(model, Path) else copy.deepcopy(model)
        )
        moved, plain = comparison.aligned(Session(edited)(inputs), plain)
        if name in plain and plain[name].dtype.kind == "f" and moved[name].shape == plain[name].shape:
            return rounded(min(ROUNDING_MARGIN * error(moved[name], plain[name]), FP16))
    return 0.0
