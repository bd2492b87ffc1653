"""What has tripped up people who took an ONNX file to TensorRT. No engine is built, so these are hints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from modelbuild.api.description import Description, Node
from modelbuild.api.errors import BuildError


@dataclass(frozen=True)
class _Trap:
    name: str
    catches: Callable[[Node], bool]
    advice: str


_TRAPS = (
    _Trap(
        "NonMaxSuppression",
        lambda node: node.op == "NonMaxSuppression",
        "Older parsers lack it. Cut the graph before it with `extract`, and suppress in the application.",
    ),
    _Trap(
        "Clip with an empty input name",
        lambda node: node.op == "Clip" and not all(tensor.name for tensor in node.inputs),
        "It is valid ONNX, but older parsers refuse it. `repair` fills in the absent bound.",
    ),
    _Trap(
        "boolean tensors",
        lambda node: (
            node.op == "Where" or any(each.dtype == "bool" for each in (*node.inputs, *node.outputs))
        ),
        "INT8 builds are reported to stay in FP32 around these, unannounced. Check each layer's precision.",
    ),
)


def check(model: Description) -> dict[str, Any]:
    if model.kind != "onnx":
        raise BuildError("TensorRT reads ONNX. Give an .onnx file or a recipe's name.")
    traps = []
    for trap in _TRAPS:
        if names := [node.name or node.outputs[0].name for node in model.nodes or () if trap.catches(node)]:
            traps.append({"trap": trap.name, "nodes": names, "advice": trap.advice})
    return {"engine_built": False, "traps": traps}
