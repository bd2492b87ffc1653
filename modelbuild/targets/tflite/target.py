"""A .tflite file in fp32, fp16 or int8, executed with LiteRT."""

from typing import Literal

from modelbuild.int8.quality import MinSnr
from modelbuild.step import Job, Result, Step
from modelbuild.targets.target import Target, Upstream


class TfliteTarget(Target):
    """NAME.tflite, for LiteRT. Inputs and outputs keep their names, order, types and layout."""

    precision: Literal["fp32", "fp16", "int8"] = "fp32"
    """fp16 halves the weights. int8 quantizes weights and activations, and needs `calibration`."""
    min_snr: MinSnr = None
    """For int8: the build fails if an output's signal-to-noise ratio is below this many dB (default 15)."""

    def steps(self, upstream: Upstream) -> list[Step]:
        return [Step("tflite", run, ("targets", "tflite"))]


def run(job: Job) -> Result:
    raise NotImplementedError
