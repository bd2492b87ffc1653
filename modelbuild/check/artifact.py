"""The check of every target's artifact, which the core adds to the step that writes it."""

from __future__ import annotations

import contextlib
import pkgutil
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, Unsupported, listed
from modelbuild.api.lazy import np
from modelbuild.api.model import Model, Tensors
from modelbuild.api.port import Port
from modelbuild.api.step import Job, Output, Result, Step
from modelbuild.api.target import Artifact, Target, Upstream
from modelbuild.api.trace import Grid
from modelbuild.check.diff.explain import first_divergence
from modelbuild.check.int8 import held_back, quality
from modelbuild.check.verify import compare, half_weights, samples
from modelbuild.check.verify.samples import Runner, Sample
from modelbuild.graph import cost, files
from modelbuild.graph.model import OnnxModel

OWN = "verify"
"""The option, and the prefix of the inputs, that the check adds to the step."""
GRAPH = f"{OWN}.graph"
"""The input with the recipe's graph, which takes the samples. A step that verifies itself is given it."""


def checked(step: Step, artifact: Artifact, target: Target, upstream: Upstream, graph: Output) -> Step:
    """`step`, followed by the check. `graph` is the recipe's, in which layers have the user's names."""
    stand_in = artifact.stand_in or Artifact(OnnxModel, files.MODEL, step=upstream.model.step)
    inputs = {"graph": graph}
    options: dict[str, Any] = {"function": _name(step.function), "artifact": _plain(artifact)}
    if not artifact.verified_by:
        inputs["reference"] = upstream.reference
        if artifact.precision == "int8" and upstream.calibration:
            inputs["calibration"] = upstream.calibration
        if stand_in.step not in (None, step.name):
            inputs["stand_in"] = Output(stand_in.step) if artifact.stand_in else upstream.model
        options |= {
            "stand_in": _plain(stand_in),
            "tolerance": upstream.tolerance,
            "min_snr": getattr(target, "min_snr", None),
            "static": target.needs().static,
        }
    models = (artifact.model, stand_in.model)
    return replace(
        step,
        function=run,
        options={**step.options, OWN: options},
        inputs={**step.inputs, **{f"{OWN}.{name}": output for name, output in inputs.items()}},
        toolchains=tuple(sorted({*step.toolchains, *(name for each in models for name in each.toolchains)})),
        modules=(*step.modules, step.function.__module__, *(each.__module__ for each in models)),
    )


def _name(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"


def _plain(artifact: Artifact) -> dict[str, str]:
    return {"model": _name(artifact.model), "file": artifact.file, "precision": artifact.precision}


def run(job: Job) -> Result:
    def afresh(changes: dict[str, Any]) -> Result:
        shutil.rmtree(job.out)
        job.out.mkdir()
        return _built_and_checked(replace(job, options={**job.options, **changes}))

    def attempt(share: float) -> Result:
        if half_weights.PRECISE not in job.options:
            return afresh({half_weights.SHARE: share})
        if not share:
            with contextlib.suppress(compare.Mismatch):
                return afresh({})
        return afresh({half_weights.SHARE: share, half_weights.PRECISE: True})

    if half_weights.SHARE in job.options:
        return half_weights.with_fewest_in_fp32(attempt, job.inputs["model"])
    return _built_and_checked(job)


def _built_and_checked(job: Job) -> Result:
    """The target's own function, then the check. The fact `target` is for the manifest's `targets`."""
    options = job.options[OWN]
    own = replace(job, options={name: value for name, value in job.options.items() if name != OWN})
    if "stand_in" in options:
        own = replace(own, inputs={k: path for k, path in job.inputs.items() if not k.startswith(f"{OWN}.")})
    built: Result = pkgutil.resolve_name(options["function"])(own)
    model = _open(options["artifact"], job.out)
    multiply_adds = cost.multiply_adds(job.inputs[GRAPH] / files.MODEL)
    target: dict[str, Any] = {"cost": {"multiply_adds": multiply_adds} if multiply_adds is not None else {}}
    if "stand_in" not in options:
        return replace(built, facts=built.facts | {"target": target | _ports(model)})

    stand_in = _open(options["stand_in"], job.inputs.get(f"{OWN}.stand_in", job.out))
    try:
        target |= _ports(model)
    except Unsupported:
        target |= _ports(stand_in)
    try:
        check, target["verified"] = _verify(model, options["artifact"], job), model.verified
        where = f"{model.verified} by {model.runtime or 'its runtime'}"
    except Unsupported as reason:
        check, target["verified"] = _verify(stand_in, options["stand_in"], job), "indirect"
        check.notes.append(f"{reason} What the compiler was given ran in its place.")
        where = "indirect"
    target["verified"] = check.facts.get("verified", target["verified"])
    verdict = f"({where})" if built.verification else f"{check.summary} ({where})"
    return Result(
        f"{built.summary}{' ' if built.verification else ', '}{verdict}".lstrip(", "),
        [*built.notes, *check.notes],
        list(dict.fromkeys([*built.warnings, *check.warnings])),
        built.verification | check.verification,
        built.facts | {"target": target},
    )


def _open(artifact: dict[str, str], folder: Path) -> Model:
    path = folder / artifact["file"]
    if not path.exists():
        raise BuildError(f"the step did not write its artifact, {artifact['file']}.")
    return pkgutil.resolve_name(artifact["model"])(path)


def _ports(model: Model) -> dict[str, Any]:
    def plain(port: Port) -> dict[str, Any]:
        steps = _steps(grid) if (grid := model.grids.get(port.name)) else {}
        return asdict(Port(port.name, port.dtype, port.shape)) | steps

    return {"inputs": list(map(plain, model.inputs)), "outputs": list(map(plain, model.outputs))}


def _steps(grid: Grid) -> dict[str, Any]:
    """Two numbers, or two lists with one for each index along `axis`."""
    scale, zero_point = np.broadcast_arrays(grid.scale, grid.zero_point.astype(int))
    axis = {"axis": int(np.argmax(scale.shape))} if scale.size > 1 else {}
    return {"scale": scale.squeeze().tolist(), "zero_point": zero_point.squeeze().tolist(), **axis}


def _verify(model: Model, artifact: dict[str, Any], job: Job) -> Result:
    options, graph = job.options[OWN], job.inputs[GRAPH]

    def cases() -> Iterator[Sample]:
        reference, calibration = job.inputs[f"{OWN}.reference"], job.inputs.get(f"{OWN}.calibration")
        stream = held_back.Grading(reference, calibration) if calibration else samples.stream(reference)
        return (case for case in stream if not options["static"] or _fits(case, model.inputs))

    if (first := next(cases(), None)) is None:
        raise BuildError(f"no sample fits {listed(map(str, model.inputs))}.", ("verify", "samples"))
    model.run_with_defaults(fed(model, first.inputs))
    what, run = f"the {model.path.suffix} file", runner(model, first.outputs)
    with first_divergence(graph, model):
        result = judge(run, cases, what, graph, options | {"precision": artifact["precision"]})
    ran_on = {"runtime": model.runtime} if model.runtime else {}
    return replace(result, verification=ran_on | result.verification)


def judge(
    run: Runner, cases: Callable[[], Iterator[Sample]], what: str, graph: Path, options: Mapping[str, Any]
) -> Result:
    """Compares by the measure that fits `options`, which has a `precision`, a `tolerance` and a `min_snr`."""
    if (precision := options["precision"]) != "int8":
        with half_weights.advice(precision, graph):
            return compare.verify(
                run, cases(), what, precision=precision, given=options["tolerance"], model=graph
            )
    floor = quality.FLOOR if options["min_snr"] is None else options["min_snr"]
    measured = quality.measure(run, cases())
    if failure := measured.failure(floor):
        raise compare.Mismatch(f"in {what}, {failure}.", next(cases()))
    figures = measured.figures(floor)
    summary = f"verified, SNR {figures['snr_db']} dB" if "snr_db" in figures else "verified"
    return Result(summary, verification=figures)


def _fits(case: Sample, ports: Sequence[Port]) -> bool:
    """False where the artifact has fixed a size that the graph leaves open, and the sample has another."""

    def fits(port: Port) -> bool:
        if port.name not in case.inputs or not port.is_static:
            return True
        return _without_ones(case.inputs[port.name].shape) == _without_ones(port.shape or ())

    return all(map(fits, ports))


def _without_ones(shape: Sequence[Any]) -> list[Any]:
    return [size for size in shape if size != 1]


def fed(model: Model, inputs: Tensors) -> Tensors:
    """The graph's inputs in the artifact's own types. It may have dropped one that nothing reads."""
    values = {}
    for port in (port for port in model.inputs if port.name in inputs):
        value = np.asarray(inputs[port.name])
        if grid := model.grids.get(port.name):
            value = grid.integers(value)
        if port.is_static and not model.keeps_rank:
            value = value.reshape(port.shape)  # type: ignore[arg-type]
        values[port.name] = value.astype(port.dtype, copy=False)
    return values


def runner(model: Model, like: Tensors | None = None) -> Runner:
    """Runs an artifact as if it were the graph: on real values, with the ranks of the outputs `like`."""

    def real(name: str, value: np.ndarray) -> np.ndarray:
        if grid := model.grids.get(name):
            value = grid.real(value).astype(np.float32)
        shape = like[name].shape if like and name in like and not model.keeps_rank else value.shape
        return value.reshape(shape) if _without_ones(shape) == _without_ones(value.shape) else value

    return lambda inputs: {name: real(name, value) for name, value in model.run(fed(model, inputs)).items()}
