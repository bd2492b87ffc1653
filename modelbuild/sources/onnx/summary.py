"""What a source's step says of an ONNX model that it took as it was."""

from __future__ import annotations

from modelbuild.api.lazy import onnx
from modelbuild.api.step import Result
from modelbuild.graph import interface


def summary(model: onnx.ModelProto) -> Result:
    count = len(model.graph.node)
    text = f"opset {interface.opset(model)}, {count} node{'s' * (count != 1)}"
    return Result(text, facts=interface.describe(model))
