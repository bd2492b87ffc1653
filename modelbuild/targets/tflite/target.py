"""A .tflite file in fp32, fp16 or int8, executed with LiteRT."""

from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import model_validator
from pydantic.json_schema import SkipJsonSchema

from modelbuild.api.feed import Feed
from modelbuild.api.step import Output, Step
from modelbuild.api.target import Artifact, Needs, Target, Upstream
from modelbuild.check.int8 import search
from modelbuild.check.int8.quality import MinSnr
from modelbuild.targets.tflite import convert, quantize
from modelbuild.targets.tflite.model import TfliteModel

FLOAT = "tflite_fp32"
"""The step that fp16 and int8 start from, so that new calibration samples do not convert again."""


class TfliteTarget(Target):
    """NAME.tflite, for LiteRT. Ports keep their names, order, layout and, without `io`, their types."""

    precision: Literal["fp32", "fp16", "int8"] = "fp32"
    """fp16 halves the weights. int8 quantizes weights and activations, and needs `calibration`."""
    min_snr: MinSnr = None
    """For int8: the build fails if an output's signal-to-noise ratio is below this many dB (default 15)."""
    io: Literal["int8", "uint8"] | None = None
    """The ports' type in a file with no float tensor, as for TFLite Micro. Implies `precision: int8`."""
    for_npu: SkipJsonSchema[bool | None] = None
    """For a target that starts from this one: keep the functions that its compiler makes tables of."""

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

    @model_validator(mode="before")
    @classmethod
    def _io_implies_int8(cls, data: Any) -> Any:
        is_implied = isinstance(data, dict) and data.get("io") and data.get("precision") is None
        return data | {"precision": "int8"} if is_implied else data

    @model_validator(mode="after")
    def _has_io_only_for_int8(self) -> Self:
        if self.io and self.precision != "int8":
            raise ValueError("io applies only with `precision: int8`")
        return self

    def needs(self) -> Needs:
        return Needs(static=self.io is not None)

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
        if self.io:
            options = {**last.options, "io": self.io, "for_npu": self.for_npu}
            last = replace(last, function=quantize.all_int8, options=options)
        return [replace(fp32, name=FLOAT, publish=()), last]
