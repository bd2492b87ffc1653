"""ONNX to a float32 .tflite file, which has been run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from modelbuild.api.errors import BuildError, require
from modelbuild.api.lazy import np, onnx
from modelbuild.api.step import Job, Result
from modelbuild.check.diff import explain
from modelbuild.check.int8.prepare import prepared
from modelbuild.check.verify import compare, samples
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import files, interface
from modelbuild.graph.edit import Editor
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.run import RunError
from modelbuild.graph.simplify import simplify
from modelbuild.targets.tflite import fences, ports
from modelbuild.targets.tflite.model import TfliteModel

MODEL = "model.tflite"
FALLBACK_OPSET = 17
"""The last opset whose every input and attribute onnx2tf knows."""
UNOPTIMIZED = (
    "onnx2tf's layout optimization broke this model, so it was left out. "
    "The file is right, but transposes more than it needs to."
)


class Refused(BuildError):
    """onnx2tf has no translation for a node."""


def run(job: Job) -> Result:
    """Keep the first of `_attempts` that verifies. If none does, the last one's failure is reported."""
    require("ai_edge_litert", "tflite")
    model = files.load(job.inputs["model"])
    if files.is_large(model):
        raise BuildError(f"the tflite target takes at most {files.INLINE_LIMIT / 1e9:g} GB of weights.")
    for candidate, everywhere in _attempts(_pools_unpadded(prepared(model))):
        try:
            (job.out / MODEL).write_bytes(_converted(candidate, everywhere, job))
            result = _verify(job, model)
        except (Refused, RunError, compare.Mismatch) as error:
            failure = error
        else:
            warnings = [*result.warnings, *([UNOPTIMIZED] if everywhere else [])]
            return replace(result, summary=f"fp32, {result.summary}", warnings=warnings)
    advice = "The surgery steps `extract` and `replace` can take a node out."
    if not all(port.is_static for port in interface.inputs(model)):
        advice += " onnx2tf also does better with fixed sizes: try `set_shapes`."
    raise BuildError(f"{failure}\n{advice}")


def _verify(job: Job, model: onnx.ModelProto) -> Result:
    converted, reference = TfliteModel(job.out / MODEL), samples.load(job.inputs["reference"])
    what, given = "the .tflite file", job.options["tolerance"]
    with explain.first_divergence(job.inputs["model"], converted):
        return compare.verify(converted.run, reference, what, precision="fp32", given=given, model=model)


def _pools_unpadded(model: onnx.ModelProto) -> onnx.ModelProto:
    """Move the padding out of each max-pool of unknown size, where onnx2tf would take it for SAME."""
    editor = Editor(model)
    for node, build in editor.nodes():
        if node.op != "MaxPool" or not any(pads := node.attrs.get("pads", [])):
            continue
        image = node.inputs[0]
        is_fixed = image.shape and all(isinstance(size, int) for size in image.shape[2:])
        if image.dtype == np.float32 and not is_fixed:
            ends = np.pad(np.reshape(pads, (2, -1)), ((0, 0), (2, 0))).ravel()
            node.inputs[0] = build.op("Pad", image, ends, np.finfo(np.float32).min)
            del node.attrs["pads"]
    return editor.model()


def _attempts(model: onnx.ModelProto) -> Iterator[tuple[onnx.ModelProto, bool]]:
    """A model, and whether to fence every layer. Newer operators come first: TFLite has GELU."""
    yield model, False
    if interface.opset(model) > FALLBACK_OPSET:
        with suppress(BuildError):
            model = simplify(to_opset(model, FALLBACK_OPSET))
            yield model, False
    yield model, True


def _converted(model: onnx.ModelProto, everywhere: bool, job: Job) -> bytes:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

    output = job.scratch / MODEL
    source = files.save(fences.put_up(model, everywhere), job.scratch)
    request = {"model": source, "output": output, "opaque": fences.OP}
    try:
        reply = invoke("onnx2tf", "convert", request, job)
    except ToolError as error:
        raise Refused(f"onnx2tf cannot convert the model: {str(error)[:600]}") from None
    if refused := reply.get("refused"):
        raise Refused("onnx2tf cannot convert the node {node_name} ({onnx_op}): {message}.".format(**refused))
    file = Flatbuffer(output.read_bytes())
    fences.take_down(file)
    ports.restore(file, interface.inputs(model), interface.outputs(model))
    return file.content()
