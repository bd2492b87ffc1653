"""The `openvino` target: its options and its steps."""

from dataclasses import replace
from typing import Literal, Self

from pydantic import model_validator

from modelbuild.api.options import TIMEOUT, Seconds
from modelbuild.api.step import Step
from modelbuild.api.target import Artifact, Needs, Target, Upstream
from modelbuild.check.int8.quality import MinSnr
from modelbuild.check.verify import half_weights
from modelbuild.targets.openvino import convert, int8
from modelbuild.targets.openvino.model import IrModel

KEY = ("targets", "openvino")
FILES = ("model.xml", "model.bin")


class OpenvinoTarget(Target):
    """NAME.xml and NAME.bin, an OpenVINO IR."""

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

    formats = (IrModel,)
    snippet = """\
import openvino

outputs = openvino.compile_model({file!r}, "CPU")(inputs)"""

    def needs(self) -> Needs:
        return Needs(uint16=self.release == "current")

    def steps(self, upstream: Upstream) -> list[Step]:
        if self.precision == "int8":
            return [int8.step(upstream, self.min_snr)]
        if self.release == "current":
            options = self.plain("precision") | half_weights.option(self.precision)
            inputs = {"model": upstream.model}
            return [Step("openvino", convert.run, KEY, options, inputs, tools=("openvino",), publish=FILES)]
        # That release's toolchain and rewrites are the Myriad target's.
        from modelbuild.targets.myriad.legacy import Legacy
        from modelbuild.targets.openvino import optimizer

        legacy = Legacy(upstream, KEY, self.legalize)
        options = self.plain("precision", "legalize", "timeout") | {"tolerance": upstream.tolerance}
        optimize = legacy.step("openvino", optimizer.run, options, publish=FILES, verifies=True)
        optimize = replace(optimize, tools=(*optimize.tools, "openvino"))
        return [*legacy.preparation(), optimize, legacy.simulation()]

    def artifact(self, upstream: Upstream) -> Artifact:
        own_check = "openvino" if self.release == "2021.4" else None
        return Artifact(IrModel, FILES[0], self.precision, verified_by=own_check)
