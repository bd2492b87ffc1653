"""What a source is."""

from __future__ import annotations

from abc import abstractmethod

from modelbuild.api.lazy import onnx
from modelbuild.api.options import Options
from modelbuild.api.step import Result, Step
from modelbuild.graph import interface


class Source(Options):
    """The options of a source that is converted to ONNX with no `export` section."""

    @abstractmethod
    def step(self) -> Step:
        """The step named `source`, which leaves model.onnx. The planner adds the option `tolerance`."""


def result(model: onnx.ModelProto) -> Result:
    count = len(model.graph.node)
    summary = f"opset {interface.opset(model)}, {count} node{'s' * (count != 1)}"
    return Result(summary, facts=interface.describe(model))
