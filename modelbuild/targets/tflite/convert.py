"""ONNX to a float32 .tflite file, which has been run."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from modelbuild.api.errors import BuildError, require
from modelbuild.api.lazy import onnx
from modelbuild.api.step import Job, Result
from modelbuild.check.diff import explain
from modelbuild.check.int8.prepare import prepared, simplified
from modelbuild.check.verify import compare, samples
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import files, interface, shapes
from modelbuild.graph.lower import forms_of, lower
from modelbuild.graph.rewrites.cleanup import gather_of_all
from modelbuild.graph.run import RunError
from modelbuild.targets.tflite import fences, layout, ports, rewrites
from modelbuild.targets.tflite.model import TfliteModel

if TYPE_CHECKING:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

MODEL = "model.tflite"
FALLBACK_OPSET = 17
"""The last opset whose every input and attribute onnx2tf knows."""
UNOPTIMIZED = (
    "onnx2tf's layout optimization broke this model, so it was left out. "
    "The file is right, but transposes more than it needs to. Fixed sizes would mend that."
)
GUESSED = (
    "So onnx2tf converted it, whose files can be wrong at other sizes than the samples gave. "
    "Give `verify.samples` with none, few and many results, or `extract` the part before it."
)


class Refused(BuildError):
    """onnx2tf has no translation for a node."""


def run(job: Job) -> Result:
    """Keep the first of `_attempts` that verifies. If none does, the last one's failure is reported."""
    require("ai_edge_litert", "tflite")
    model = files.load(job.inputs["model"])
    if files.is_large(model):
        raise BuildError(f"the tflite target takes at most {files.INLINE_LIMIT / 1e9:g} GB of weights.")
    refused: set[str] = set()
    for candidate, everywhere in _attempts(prepared(model), refused):
        try:
            file, warnings = _converted(candidate, everywhere, job, refused)
            (job.out / MODEL).write_bytes(file.content())
            del file
            result = _verify(job, model)
        except (Refused, RunError, compare.Mismatch) as error:
            failure = error
        else:
            return replace(result, summary=f"fp32, {result.summary}", warnings=result.warnings + warnings)
    advice = "The surgery steps `extract` and `replace` can take a node out."
    if not all(port.is_static for port in interface.inputs(model)):
        advice += " onnx2tf also does better with fixed sizes: try `set_shapes`."
    raise BuildError(f"{failure}\n{advice}")


def _verify(job: Job, model: onnx.ModelProto) -> Result:
    converted, reference = TfliteModel(job.out / MODEL), samples.load(job.inputs["reference"])
    what, given = "the .tflite file", job.options["tolerance"]
    with explain.first_divergence(job.inputs["model"], converted):
        return compare.verify(converted.run, reference, what, precision="fp32", given=given, model=model)


def _attempts(model: onnx.ModelProto, refused: set[str]) -> Iterator[tuple[onnx.ModelProto, bool]]:
    """A model, and whether to fence every layer. The caller adds what onnx2tf refuses to `refused`.

    Each attempt rewrites more than the one before. Newer operators come first: TFLite has GELU.
    """
    model = _rewritten(model, rewrites.LACKS) or model
    yield model, False
    for lacks, opset in (((), None), (rewrites.UNRELIABLE, FALLBACK_OPSET)):
        # Simplifying can undo a rewrite, so only a new refusal earns another round.
        tried = None
        while tried != refused:
            tried = set(refused)
            if changed := _rewritten(model, [*rewrites.LACKS, *lacks, *forms_of(refused)], opset):
                model = changed
                yield model, False
    yield model, True


def _rewritten(model: onnx.ModelProto, lacks: list[str], opset: int | None = None) -> onnx.ModelProto | None:
    """None if that changes nothing."""
    try:
        lowered = lower(copy.deepcopy(model), lacks=lacks, opset=opset, rewrites=rewrites.REWRITES)
    except BuildError:
        return _rewritten(model, lacks) if opset else None
    if not (lowered.summary or gather_of_all in lowered.applied):
        return None
    splits_gemm = any(each.name.endswith("gemm") for each in lowered.applied)
    return simplified(lowered.model, *["fuse_matmul_add_bias_into_gemm"] * splits_gemm)


def _converted(
    model: onnx.ModelProto, everywhere: bool, job: Job, refused: set[str]
) -> tuple[Flatbuffer, list[str]]:
    """The file, and its warnings."""
    from modelbuild.targets.tflite.tail.parts import Parts, Unwritten

    warnings = [UNOPTIMIZED] if everywhere and not shapes.are_static(model) else []
    try:
        if parts := Parts.of(model):
            parts.complete(file := _by_onnx2tf(parts.head, everywhere, job, refused))
            return file, warnings
    except Unwritten as error:
        warnings.append(f"{error} {GUESSED}")
    return _by_onnx2tf(model, everywhere, job, refused), warnings


def _by_onnx2tf(model: onnx.ModelProto, everywhere: bool, job: Job, refused: set[str]) -> Flatbuffer:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

    output = job.scratch / MODEL
    source = files.save(fences.put_up(model, everywhere), job.scratch)
    request = {"model": source, "output": output, "opaque": fences.OP}
    try:
        reply = invoke("onnx2tf", "convert", request, job)
    except ToolError as error:
        raise Refused(f"onnx2tf cannot convert the model: {str(error)[:600]}") from None
    if node := reply.get("refused"):
        refused.add(node["onnx_op"])
        # That message advises an option of onnx2tf's, which a recipe does not have.
        why = (
            "it has no translation for this form of it" if "custom_op" in node["message"] else node["message"]
        )
        raise Refused(
            f"onnx2tf cannot convert the node {node['node_name']} ({node['onnx_op']}): {why.rstrip('.')}."
        )
    file = Flatbuffer(output.read_bytes())
    fences.take_down(file)
    ports.restore(file, interface.inputs(model), interface.outputs(model))
    if shapes.are_static(model):
        layout.optimize(file)
    return file
