"""The `onnx` target."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from modelbuild.api.step import Step
from modelbuild.api.target import Artifact, Needs, Target, Upstream
from modelbuild.check.int8 import qdq
from modelbuild.check.int8.quality import MinSnr
from modelbuild.check.verify import half_weights
from modelbuild.graph import files
from modelbuild.graph.model import OnnxModel, OptimizedOnnxModel
from modelbuild.targets.onnx import convert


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

    def needs(self) -> Needs:
        return Needs(uint16=True)

    def steps(self, upstream: Upstream) -> list[Step]:
        if self.precision == "int8":
            return [replace(qdq.step("onnx", "onnx", upstream, self.min_snr), publish=("*",))]
        options, inputs = (
            self.plain("precision") | half_weights.option(self.precision),
            {"model": upstream.model},
        )
        return [Step("onnx", convert.run, ("targets", "onnx"), options, inputs, publish=("*",))]

    def artifact(self, upstream: Upstream) -> Artifact:
        return Artifact(
            OptimizedOnnxModel if self.precision == "int8" else OnnxModel, files.MODEL, self.precision
        )
