"""The `openvino` target: its options and its steps."""

from typing import Literal

from modelbuild.step import Step
from modelbuild.targets.target import Target, Upstream


class OpenvinoTarget(Target):
    """An OpenVINO IR."""

    precision: Literal["fp16", "fp32", "int8"] = "fp16"
    """The type of the weights."""

    def steps(self, upstream: Upstream) -> list[Step]:
        raise NotImplementedError
