"""INT8 for the openvino target."""

from modelbuild.step import Job, Result, Step
from modelbuild.targets.target import Upstream


def step(upstream: Upstream, min_snr: float | None) -> Step:
    return Step("openvino", run, ("targets", "openvino"))


def run(job: Job) -> Result:
    raise NotImplementedError
