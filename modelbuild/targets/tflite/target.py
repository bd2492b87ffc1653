"""A .tflite file in fp32, fp16 or int8, executed with LiteRT."""

from dataclasses import replace
from typing import Literal

from modelbuild.api.feed import Feed
from modelbuild.api.step import Output, Step
from modelbuild.api.target import Artifact, Target, Upstream
from modelbuild.check.int8 import search
from modelbuild.check.int8.quality import MinSnr
from modelbuild.targets.tflite import convert, quantize
from modelbuild.targets.tflite.model import TfliteModel

FLOAT = "tflite_fp32"
"""The step that fp16 and int8 start from, so that new calibration samples do not convert again."""


class TfliteTarget(Target):
    """NAME.tflite, for LiteRT. Inputs and outputs keep their names, order, types and layout."""

    precision: Literal["fp32", "fp16", "int8"] = "fp32"
    """fp16 halves the weights. int8 quantizes weights and activations, and needs `calibration`."""
    min_snr: MinSnr = None
    """For int8: the build fails if an output's signal-to-noise ratio is below this many dB (default 15)."""

    formats = (TfliteModel,)
    natural_feed = Feed(color="RGB", layout="NHWC", dtype="uint8")
    snippet = """\
from ai_edge_litert.interpreter import Interpreter

interpreter = Interpreter({file!r})
for port in interpreter.get_input_details():
    interpreter.resize_tensor_input(port["index"], inputs[port["name"]].shape)
interpreter.allocate_tensors()
for port in interpreter.get_input_details():
    interpreter.set_tensor(port["index"], inputs[port["name"]])
interpreter.invoke()
outputs = [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]"""

    def artifact(self, upstream: Upstream) -> Artifact:
        return Artifact(TfliteModel, convert.MODEL, self.precision)

    def steps(self, upstream: Upstream) -> list[Step]:
        fp32 = Step(
            "tflite",
            convert.run,
            ("targets", "tflite"),
            options={"tolerance": upstream.tolerance},
            inputs={"model": upstream.model, "reference": upstream.reference},
            tools=("onnx", "onnxruntime", "onnxsim", "ai-edge-litert", "flatbuffers"),
            toolchains=("onnx2tf",),
            publish=("*",),
        )
        if self.precision == "fp32":
            return [fp32]
        last = replace(
            fp32, function=quantize.fp16, options={}, inputs={"float": Output(FLOAT)}, toolchains=()
        )
        if self.precision == "int8":
            last = replace(
                last,
                function=quantize.int8,
                options={"min_snr": self.min_snr},
                inputs={**last.inputs, **search.inputs(upstream, "tflite")},
                tools=(*last.tools, "ai-edge-quantizer"),
            )
        return [replace(fp32, name=FLOAT, publish=()), last]
