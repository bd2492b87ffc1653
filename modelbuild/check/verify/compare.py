"""Whether a model gives the outputs that it should."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import np, onnx
from modelbuild.api.step import Result
from modelbuild.check.verify.samples import Runner, Sample
from modelbuild.graph import files, walk

FP32 = 1e-4
"""The largest `error` for a model that computes in float32."""
FP16 = 1e-2
"""The same for one whose weights or tensors are float16."""
SATURATED = 1e-2
"""The least scale of a sigmoid's output. onnxruntime computes it in steps of 2**-25, so where a
detector sees nothing, the expected values are themselves mere rounding."""


class Mismatch(BuildError):
    """A model ran, and gave other results. `sample` shows it."""

    def __init__(self, message: str, sample: Sample) -> None:
        super().__init__(message)
        self.sample = sample


def error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, as a share of the largest expected value; for integers, the share that differ.

    An infinity must be matched. Where NaN is expected nothing is, since runtimes disagree on it.
    """
    if not expected.size:
        return 0.0
    if expected.dtype.kind in "iub":
        return float(np.mean(actual != expected))
    finite = np.isfinite(expected)
    if not finite.all():
        infinite = np.isinf(expected)
        if np.any(actual[infinite] != expected[infinite]):
            return math.inf
        actual, expected = actual[finite], expected[finite]
    scale = float(np.abs(expected).max(initial=0)) or 1.0
    if (
        scale < SATURATED
        and expected.min(initial=0) >= 0
        and not np.any(expected.astype(np.float64) % 2**-25)
    ):
        scale = SATURATED
    worst = float(np.abs(np.subtract(actual, expected, dtype=np.float64)).max(initial=0))
    return worst / scale if math.isfinite(worst) else math.inf


def check(run: Runner, samples: Iterable[Sample], tolerance: float, what: str) -> dict[str, Any]:
    """Run every sample, and return the figures for the manifest. `what` begins the message of a mismatch."""
    errors: dict[str, float] = {}
    compared: set[str] = set()
    count = 0
    for count, sample in enumerate(samples, 1):
        results = run(sample.inputs)
        for name, expected in sample.outputs.items():
            if name not in results:
                raise Mismatch(f'{what} has no output "{name}". It has: {listed(results)}.', sample)
            actual, expected = np.asarray(results[name]), np.asarray(expected)
            if actual.shape != expected.shape:
                shapes = f"the shape {list(actual.shape)}, not {list(expected.shape)}"
                raise Mismatch(f'{what} gives the output "{name}" {shapes}.', sample)
            errors[name] = max(errors.get(name, 0.0), error(actual, expected))
            if errors[name] > tolerance:
                figures = f"error {errors[name]:.2g} on sample {count}, where {tolerance:g} is allowed"
                raise Mismatch(f'{what} changes the output "{name}": {figures}.', sample)
            if expected.dtype.kind != "f" or not expected.size or not np.isnan(expected).all():
                compared.add(name)
    if not compared:
        raise BuildError(
            f"{what} cannot be verified: no sample gives a number to compare. Give `verify.samples`."
        )
    return {
        "samples": count,
        "tolerance": tolerance,
        "error": rounded(max(errors.values())),
        "outputs": {name: rounded(value) for name, value in errors.items()},
    }


def rounded(value: float) -> float:
    """Two significant digits: more would only record how this CPU orders its sums."""
    return float(f"{value:.2g}")


def verdict(figures: dict[str, Any]) -> str:
    """The figures of `check`, for a step's line of output."""
    return f"verified, error {figures['error']:.2g}"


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


def verify(
    run: Runner,
    samples: Iterable[Sample],
    what: str,
    *,
    precision: Literal["fp32", "converted", "fp16", "quantized"],
    given: float | None = None,
    model: onnx.ModelProto | Path | None = None,
) -> Result:
    """Raise `Mismatch`, or return a step's summary and figures. `given` is the recipe's tolerance."""
    default = {"fp32": FP32, "converted": 1e-3, "fp16": FP16, "quantized": 0.1}[precision]
    if model is None:
        figures = check(run, samples, given or default, what)
    else:
        from modelbuild.check.verify import conversion

        graph = files.load(model) if isinstance(model, Path) else model
        figures = conversion.check(run, list(samples), graph, default, what, given)
    return Result(verdict(figures), verification=figures)
