"""The `openvino` target: its options, its steps, and the conversion by today's release."""

from typing import Literal, Self

from pydantic import model_validator
from rich import filesize

from modelbuild.api.step import Job, Result, Step
from modelbuild.api.target import Target
from modelbuild.api.upstream import Upstream
from modelbuild.check.diff.explain import first_divergence
from modelbuild.check.int8.quality import MinSnr
from modelbuild.check.verify import compare, half_weights, samples
from modelbuild.targets.myriad import optimizer
from modelbuild.targets.myriad.legacy import TIMEOUT, Legacy, Seconds
from modelbuild.targets.openvino import int8, ir
from modelbuild.targets.openvino import runtime as openvino

KEY = ("targets", "openvino")
FILES = ("model.xml", "model.bin")


class OpenvinoTarget(Target):
    """An OpenVINO IR."""

    precision: Literal["fp16", "fp32", "int8"] = "fp16"
    """The type of the weights."""
    release: Literal["current", "2021.4"] = "current"
    """`current` is the installed OpenVINO. 2021.4 writes the IR version 10 that an NCS2's runtime reads."""
    legalize: bool = True
    """For 2021.4: first rewrite what that release rejects or gets wrong."""
    timeout: Seconds = TIMEOUT
    """For 2021.4: the seconds after which Model Optimizer is stopped."""
    min_snr: MinSnr = None
    """For int8: the lowest signal-to-noise ratio of an output, in dB, that passes."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.release == "2021.4" and self.precision == "int8":
            raise ValueError("release 2021.4 is for the Myriad X, which has no INT8: use fp16")
        return self

    def steps(self, upstream: Upstream) -> list[Step]:
        if self.precision == "int8":
            return [int8.step(upstream, self.min_snr)]
        tolerance = upstream.tolerance or (compare.FP16 if self.precision == "fp16" else None)
        options = {"precision": self.precision, "tolerance": tolerance}
        if self.release == "current":
            inputs = {"model": upstream.model, "reference": upstream.reference}
            return [Step("openvino", run, KEY, options, inputs, tools=("openvino",), publish=FILES)]
        legacy = Legacy(upstream, KEY, self.legalize)
        options |= self.plain("legalize", "timeout")
        convert = legacy.step("openvino", optimizer.run, options, publish=FILES, verifies=True)
        return [*legacy.preparation(), convert, legacy.simulation()]


def run(job: Job) -> Result:
    source, xml = job.inputs["model"], job.out / "model.xml"
    model = ir.convert(source, job.scratch)
    has_float16 = any(
        port.element_type.to_string() == "f16" for node in model.get_ops() for port in node.outputs()
    )
    ir.save(model, xml, fp16=job.options["precision"] == "fp16")
    del model
    tolerance = job.options["tolerance"] or (compare.FP16 if has_float16 else compare.FP32)
    with half_weights.advice(job.options["precision"]), first_divergence(source, xml):
        figures = compare.check(
            openvino.Session(xml), samples.stream(job.inputs["reference"]), tolerance, "the IR"
        )
    size = xml.with_suffix(".bin").stat().st_size
    return Result(f"{filesize.decimal(size)}; {compare.verdict(figures)}", verification=figures)
