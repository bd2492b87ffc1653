"""Taking tf2onnx's result, which exits 0 on a graph that it has not converted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import onnx
from modelbuild.api.model import Model
from modelbuild.api.step import Job, Result
from modelbuild.check.diff import explain
from modelbuild.check.verify import compare
from modelbuild.check.verify.samples import Sample
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import files, interface, shapes, tidy, walk
from modelbuild.graph.run import Session

TOOLS = ("onnx", "onnxruntime")


def convert(script: str, request: Mapping[str, Any], job: Job) -> dict[str, Any]:
    """Run one of the toolchain's converters, whose result `load` reads."""
    try:
        return invoke("tensorflow", script, {**request, "output": job.scratch / files.MODEL}, job)
    except ToolError as error:
        raise BuildError(f"tf2onnx cannot convert the model: {str(error)[:600]}") from None


def load(job: Job) -> onnx.ModelProto:
    """The converted model, if it is valid."""
    model = files.load(job.scratch)
    left = defaultdict(list)
    for node in walk.nodes(model):
        if not onnx.defs.has(node.op_type, node.domain):
            left[node.op_type.removeprefix("TFL_")].append(node.name)
    if left:
        kinds = (f"{kind} ({listed(names, 2)})" for kind, names in left.items())
        raise BuildError(f"tf2onnx cannot convert these operators: {listed(kinds)}.")
    tidy.tidy(model)
    if problem := shapes.problem(model):
        raise BuildError(f"tf2onnx wrote an invalid model: {problem[:600]}")
    return model


def deliver(
    model: onnx.ModelProto,
    samples: Sequence[Sample],
    original: Model,
    job: Job,
    precision: compare.Precision = "converted",
) -> Result:
    """Save the model, if it gives the outputs that `original` gave."""
    path = files.save(model, job.out)
    with explain.first_divergence(original, path):
        what, given = "the conversion to ONNX", job.options["tolerance"]
        check = compare.verify(Session(path), samples, what, precision=precision, given=given, model=model)
    return replace(
        check, summary=f"{len(model.graph.node)} nodes, {check.summary}", facts=interface.describe(model)
    )
