"""ONNX to ncnn's two files. pnnx exits with 0 whatever it writes, so they are loaded and run."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import onnx
from modelbuild.api.step import Job, Result
from modelbuild.check.reduce.culprits import culprits, named
from modelbuild.check.reduce.trial import REDUCE, Rejection
from modelbuild.check.verify.half_weights import SHARE
from modelbuild.engine.toolchains import catalog
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import files, interface
from modelbuild.targets.ncnn import anchors, half_weights, param, ports
from modelbuild.targets.ncnn.model import NcnnModel
from modelbuild.targets.ncnn.operators import TAKEN

if TYPE_CHECKING:
    from modelbuild.graph.lower import Lowered

PARAM, WEIGHTS = "model.ncnn.param", "model.ncnn.bin"
ADVICE = "The surgery steps `extract` and `replace` can take a node out."


def run(job: Job) -> Result:
    from modelbuild.targets.ncnn.rewrites import lowered

    model = files.load(job.inputs["model"])
    if files.is_large(model):
        raise BuildError(f"the ncnn target takes at most {files.INLINE_LIMIT / 1e9:g} GB of weights.")
    given = [*interface.inputs(model), *interface.outputs(model)]
    lowering = lowered(model)
    _refuse_unknown(lowering.model)
    ports.check(given)
    try:
        layers = _convert(lowering.model, job)
    except Rejection as failure:
        place = culprits(job, failure, lambda part, trial: _convert(lowered(part).model, trial))
        raise Rejection(f"{failure}{place and f': at {place}'}.\n{ADVICE} {REDUCE}", failure.cause) from None
    notes = list(lowering.notes)
    if cast := [port.name for port in given if port.dtype != "float32"]:
        notes.append(f"ncnn has only floats, so these hold the same numbers as float32: {listed(cast)}.")
    if dropped := [port.name for port in given if len(ports.shape(port)) < len(port.shape or ())]:
        notes.append(f"ncnn has no batch axis, so these have lost theirs: {listed(dropped)}.")
    facts = lowering.facts | {"layers": len(layers), "without_batch_axis": dropped}
    summary = f"{job.options['precision']}, {len(layers)} layers"
    return Result(summary, notes, _warnings(layers, lowering), facts=facts)


def _warnings(layers: list[param.Layer], lowering: Lowered) -> list[str]:
    """What runs rightly here, and may not on a device."""
    warnings = []
    if any(layer.kind == "Reshape" and param.BATCH_AXES & layer.parameters.keys() for layer in layers):
        release = catalog.versions("ncnn")["ncnn"]
        warnings.append(f"Some layers work on a batch, which an ncnn older than {release} may not know.")
    if any(each.name in ("position_in_floats", "computed_gather") for each in lowering.applied):
        warnings.append(
            "Indices are computed as floats. If they can pass 2048, switch off ncnn's `use_fp16_*` options."
        )
    return warnings


def _refuse_unknown(model: onnx.ModelProto) -> None:
    """A Cast is left only beside another such node, which is the one to name."""
    unknown = [node for node in model.graph.node if node.op_type not in TAKEN or node.domain]
    if nodes := [node for node in unknown if node.op_type != "Cast"] or unknown:
        raise Rejection(f"ncnn has no layer for {named(nodes)}.\n{ADVICE}", nodes[0].op_type)


def _convert(model: onnx.ModelProto, job: Job) -> list[param.Layer]:
    """Leave files in `job.out` that load and run. `model` is used up."""
    inputs, outputs = interface.inputs(model), interface.outputs(model)
    timeout = job.options["timeout"]
    weights = half_weights.rounded(model, job.options[SHARE]) if job.options["precision"] == "fp16" else []
    anchors.add(model)
    source = files.save(model, Path(tempfile.mkdtemp(dir=job.scratch)))
    request = {"model": source, "fp16": job.options["precision"] == "fp16", "timeout": timeout}
    try:
        reply = invoke("ncnn", "convert", request, job)
    except ToolError as error:
        print(error.log)
        raise Rejection(str(error), str(error)) from None
    if "stalled" in reply:
        raise BuildError(f"pnnx had not finished after {timeout:g} s, and was stopped. Raise `timeout`.")
    if unknown := reply["unknown"]:
        raise Rejection(f"pnnx leaves the layer {unknown[0]}, which ncnn does not have", "unknown layer")
    try:
        layers = ports.restore(param.read(Path(reply["param"])), inputs, outputs)
        param.write(layers := anchors.removed(layers), job.out / PARAM)
        shutil.move(reply["bin"], job.out / WEIGHTS)
        half_weights.restore(weights, job.out / WEIGHTS)
        NcnnModel(job.out / PARAM).run_on_zeros()
    except (ToolError, KeyError):
        raise Rejection("pnnx writes a file that ncnn cannot run", "does not run") from None
    return layers
