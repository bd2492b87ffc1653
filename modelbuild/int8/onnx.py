"""INT8 for the onnx target."""

from modelbuild.step import Job, Result, Step
from modelbuild.targets.target import Upstream


def step(upstream: Upstream, min_snr: float | None) -> Step:
    return Step("onnx", run, ("targets", "onnx"))


def run(job: Job) -> Result:
    raise NotImplementedError
