"""ONNX to ncnn's two files. pnnx exits with 0 whatever it writes, so they are loaded and run."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import onnx
from modelbuild.api.step import Job, Result
from modelbuild.check.reduce.search import smallest
from modelbuild.check.reduce.subgraph import Cutter
from modelbuild.check.reduce.trial import REDUCE, Rejection
from modelbuild.check.verify import samples
from modelbuild.engine.toolchains import catalog
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import files, interface
from modelbuild.graph.run import RunError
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
        raise Rejection(f"{failure}{_culprits(failure, job)}.\n{ADVICE} {REDUCE}", failure.cause) from None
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
        raise Rejection(f"ncnn has no layer for {_named(nodes)}.\n{ADVICE}", nodes[0].op_type)


def _named(nodes: list[onnx.NodeProto]) -> str:
    names = [f'"{node.name or node.output[0]}" ({node.op_type})' for node in nodes]
    return f"the node{'s' * (len(names) > 1)} {listed(names)}"


def _convert(model: onnx.ModelProto, job: Job) -> list[param.Layer]:
    """Leave files in `job.out` that load and run. `model` is used up."""
    inputs, outputs = interface.inputs(model), interface.outputs(model)
    timeout = job.options["timeout"]
    halves = half_weights.rounded(model) if job.options["precision"] == "fp16" else []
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
        half_weights.restore(halves, job.out / WEIGHTS)
        NcnnModel(job.out / PARAM).run_on_zeros()
    except (ToolError, KeyError):
        raise Rejection("pnnx writes a file that ncnn cannot run", "does not run") from None
    return layers


def _culprits(failure: Rejection, job: Job) -> str:
    """The fewest of the user's nodes that fail alike. pnnx keeps no names, so it is run on parts."""
    from modelbuild.targets.ncnn.rewrites import lowered

    job.progress("looking for the node that pnnx fails on")
    trial = replace(job, out=Path(tempfile.mkdtemp(dir=job.scratch)))
    try:
        cutter = Cutter(files.load(job.inputs["model"]), next(samples.stream(job.inputs["reference"])).inputs)
    except RunError:
        return ""

    def still_fails(nodes: list[onnx.NodeProto]) -> bool:
        try:
            if part := cutter.cut(nodes):
                _convert(lowered(part[0]).model, trial)
        except BuildError as error:
            return isinstance(error, Rejection) and str(error) == str(failure)
        return False

    return f": at {_named(smallest(cutter.nodes, still_fails))}"
