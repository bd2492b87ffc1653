"""The `onnx` target."""

from __future__ import annotations

import warnings
from typing import Literal

from modelbuild.api.lazy import onnx
from modelbuild.api.step import Job, Result, Step
from modelbuild.api.target import Artifact, Target, Upstream
from modelbuild.check.int8.quality import MinSnr
from modelbuild.graph import files, interface, shapes, tidy
from modelbuild.graph.model import OnnxModel
from modelbuild.targets.onnx import int8


class OnnxTarget(Target):
    """NAME.onnx, verified with onnxruntime."""

    precision: Literal["fp32", "fp16", "int8"] = "fp32"
    """The type of the weights. Inputs and outputs keep theirs. The check of fp16 shows the rounding of
    the weights, not that of the tensors between layers: onnxruntime computes those in float32 on a CPU."""
    min_snr: MinSnr = None
    """For int8: the least signal-to-noise ratio, in dB, that the build accepts."""

    formats = (OnnxModel,)
    snippet = """\
import onnxruntime

outputs = onnxruntime.InferenceSession({file!r}).run(None, inputs)"""

    def steps(self, upstream: Upstream) -> list[Step]:
        if self.precision == "int8":
            return [int8.step(upstream, self.min_snr)]
        options, inputs = self.plain("precision"), {"model": upstream.model}
        tools = ("numpy", "onnx", "onnxruntime")
        return [Step("onnx", run, ("targets", "onnx"), options, inputs, tools, publish=("*",))]

    def artifact(self, upstream: Upstream) -> Artifact:
        return Artifact(OnnxModel, files.MODEL, self.precision)


def run(job: Job) -> Result:
    source, precision = job.inputs["model"], job.options["precision"]
    if precision == "fp16":
        files.save(_as_fp16(files.load(source)), job.out)
    else:
        for file in source.iterdir():
            (job.out / file.name).symlink_to(file)
    return Result(f"{precision}, opset {interface.opset(files.load_outline(job.out / files.MODEL))}")


def _as_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    tidy.tidy(model)
    # The converter names its casts after the nodes, so each needs a name of its own.
    seen = {""}
    for index, node in enumerate(model.graph.node):
        if node.name in seen:
            node.name = f"{node.op_type}/{index}"
        seen.add(node.name)
    shapes.infer(model)
    with warnings.catch_warnings(action="ignore"):
        model = convert_float_to_float16(model, keep_io_types=True, disable_shape_infer=True)
    tidy.tidy(model)
    return model
