"""The step `export`: from a module to an ONNX file that is shown to give the module's results."""

from __future__ import annotations

import functools
import linecache
import os
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from modelbuild.api.errors import BuildError, listed, require
from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.api.step import Input, Job, Result, Step
from modelbuild.check.verify import compare
from modelbuild.check.verify.samples import Sample
from modelbuild.edit.preprocess.inputs import WANTED, CheckInputs
from modelbuild.engine.project_code.session import Loader, project_code
from modelbuild.graph import files, interface, shapes, tidy
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.run import RunError, Session
from modelbuild.sources import before_nms
from modelbuild.sources.torch import exporters, factory, sizes
from modelbuild.sources.torch.call import Call

TOOLS = ("numpy", "onnx", "onnxruntime", "torch")
DYNAMO_TOOLS = ("onnxscript", "onnx-ir")
MOST_WARNINGS = 5

Make = Callable[[Job, Loader], Any]


class ExportFailed(BuildError):
    """One exporter failed, or wrote a wrong file. The other might not."""


def step(options: dict[str, Any], inputs: dict[str, Input]) -> Step:
    tools = TOOLS if options["exporter"] == "torchscript" else (*TOOLS, *DYNAMO_TOOLS)
    return Step("export", from_factory, ("export",), options | WANTED, inputs, tools, runs_project_code=True)


def from_factory(job: Job) -> Result:
    notes: list[str] = []
    result = run(job, functools.partial(factory.make, notes=notes))
    return replace(result, notes=[*dict.fromkeys(notes), *result.notes])


def run(job: Job, make: Make) -> Result:
    """If the recipe names no exporter, dynamo is tried when the older one fails."""
    require("torch", "torch")
    job.progress("importing torch")
    import torch  # noqa: F401  (before the recording starts, which would slow it)

    named = job.options["exporter"]
    try:
        return _attempt(job, make, named or "torchscript")
    except ExportFailed as error:
        if named:
            raise
        first = str(error)
    try:
        result = _attempt(job, make, "dynamo")
    except BuildError as error:
        raise BuildError(f"{first}\nThe dynamo exporter was tried too: {_gist(str(error))}") from None
    note = f"exported with dynamo, which `exporter: dynamo` picks at once. With torchscript, {_gist(first)}"
    return replace(result, notes=[note, *result.notes])


def _gist(message: str) -> str:
    return textwrap.shorten(message.partition("\n")[0], 240, placeholder=" ...")


def _attempt(job: Job, make: Make, exporter: str) -> Result:
    options = job.options
    if exporter == "dynamo":
        require("onnxscript", "torch")
    ports = [Port(name, given["dtype"], given["shape"]) for name, given in options["inputs"].items()]
    with project_code(job) as load:
        job.progress("making the model")
        call = Call(make(job, load), list(options["inputs"]), options["args"], options["outputs"], load)
        try:
            samples = CheckInputs(job).record(call, ports)
        except RunError as error:
            raise BuildError(call.failure or str(error), ("export", "inputs")) from None
        job.progress(f"exporting with {exporter}")
        model, traced = _export(job, exporter, call, ports, samples, load)
        bounds = call.bounds
        samples += sizes.past_bounds(call, ports, samples[0])
    del call
    model, notes = _in_opset(model, options["opset"], exporter)
    _declare(model, ports, samples)
    files.save(model, job.out)
    summary = f"opset {interface.opset(model)}, {len(model.graph.node)} nodes"
    del model
    try:
        check = _verified(job, ports, samples, bounds, traced)
    except ExportFailed as error:
        inner = functools.partial(_inner_tensors, job, make)
        return before_nms.instead(error, files.load(job.out), inner, job, "fp32")
    verification = {"against": "torch", **check.verification}
    return Result(f"{summary}, {check.summary}", notes, [*_doubts(traced), *check.warnings], verification)


def _inner_tensors(job: Job, make: Make, samples: Sequence[Sample]) -> list[list[np.ndarray]]:
    options = job.options
    with project_code(job) as load:
        call = Call(make(job, load), list(options["inputs"]), options["args"], options["outputs"], load)
        return [call.inner_tensors(each.inputs, {y.size for y in each.outputs.values()}) for each in samples]


def _verified(
    job: Job,
    ports: list[Port],
    samples: list[Sample],
    bounds: dict[str, tuple[float, float]],
    traced: list[warnings.WarningMessage],
) -> Result:
    job.progress("comparing the export with the module")
    given, tried = job.options["tolerance"], []

    def in_turn() -> Iterator[Sample]:
        for sample in samples:
            tried.append(sample)
            yield sample

    try:
        return compare.verify(
            Session(job.out),
            in_turn(),
            "the export",
            precision="fp32",
            given=given,
            model=job.out,
            requantizes=False,
        )
    except (compare.Mismatch, RunError) as error:
        hint = "Tracing keeps one path through the Python code, with the sizes and values that it saw."
        failed = error.sample if isinstance(error, compare.Mismatch) else (tried or samples[:1])[-1]
        lines = [str(error), *sizes.explained(ports, samples[0], failed, bounds), *([hint] if traced else [])]
        raise ExportFailed("\n".join([*lines, *_doubts(traced, with_code=True)])) from None


def _export(
    job: Job, exporter: str, call: Call, ports: list[Port], samples: list[Sample], load: Loader
) -> tuple[Any, list[warnings.WarningMessage]]:
    """The model, and the tracer's warnings."""
    if repeated := [output for output in call.outputs if [*call.inputs, *call.outputs].count(output) > 1]:
        raise BuildError(
            f'the name "{repeated[0]}" is used twice among the inputs and outputs.', ("export", "outputs")
        )
    factory.seed()
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            model = getattr(exporters, exporter)(call, ports, samples, job.options["opset"], job.scratch)
        except BuildError:
            raise
        except Exception as error:  # the exporters raise all kinds
            cause = load.described(error.__cause__ or error)
            raise ExportFailed(f"torch cannot export this: {cause}\n{_way_on(job, call)}") from None
    return model, [item for item in caught or () if item.category.__name__ == "TracerWarning"]


def _way_on(job: Job, call: Call) -> str:
    import torch

    if isinstance(call.module, torch.jit.ScriptModule):
        return "The dynamo exporter may take the model's Python code, through `source: {torch: ...}`."
    if named := job.options["exporter"]:
        return f"Try `exporter: {'torchscript' if named == 'dynamo' else 'dynamo'}`."
    return "Write that part with other operators, or return a module that ends before it."


def _doubts(traced: list[warnings.WarningMessage], with_code: bool = False) -> list[str]:
    """What the tracer says of the model's code. torch's own checks of sizes trip it too."""
    import torch

    own = os.path.dirname(torch.__file__) + os.sep
    return sorted({_doubt(item, with_code) for item in traced if not item.filename.startswith(own)})[
        :MOST_WARNINGS
    ]


def _doubt(warning: warnings.WarningMessage, with_code: bool) -> str:
    sentence = str(warning.message).partition(". ")[0].rstrip(".")
    code = linecache.getline(warning.filename, warning.lineno).strip() if with_code else ""
    return f"tracing {os.path.basename(warning.filename)}:{warning.lineno}: {sentence}.\n  {code}".rstrip()


def _in_opset(model: onnx.ModelProto, wanted: int | None, exporter: str) -> tuple[onnx.ModelProto, list[str]]:
    written = interface.opset(model)
    usual = exporters.DEFAULT_OPSET if exporter == "torchscript" else exporters.DYNAMO_OLDEST
    if wanted is None and written > usual:
        return model, [f"took opset {written}, since torch cannot write this model in opset {usual}"]
    if wanted in (None, written):
        return model, []
    try:
        return to_opset(model, wanted), [f"torch wrote opset {written}, which was converted to {wanted}"]
    except BuildError as error:
        raise BuildError(f"torch wrote opset {written}, and {error}", ("export", "opset")) from None


def _declare(model: onnx.ModelProto, ports: list[Port], samples: list[Sample]) -> None:
    """The recipe's inputs, in its order: an exporter drops an unused one, and may rename a dimension."""
    names = {port.name for port in ports}
    if extra := [port.name for port in interface.inputs(model) if port.name not in names]:
        raise ExportFailed(f"torch made an input of {listed(extra)}, which the recipe does not name.")
    model.graph.ClearField("input")
    for port in ports:
        kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
        model.graph.input.append(onnx.helper.make_tensor_value_info(port.name, kind, port.shape))
    tidy.tidy(model)
    if not all(port.is_static for port in interface.outputs(model)):
        shapes.infer(model)
    # An exporter may declare the size that it traced for an output that follows a dynamic input.
    for value in model.graph.output:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            seen = {sample.outputs[value.name].shape[axis : axis + 1] for sample in samples}
            if dim.HasField("dim_value") and len(seen) > 1:
                dim.dim_param = f"{value.name}_{axis}"
