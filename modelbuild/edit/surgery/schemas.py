"""What ONNX's schemas say about a node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from modelbuild.api.lazy import onnx


def find(op: str, domain: str | None, opset: int) -> onnx.defs.OpSchema | None:
    """None for an operator of another domain, or of a later opset."""
    if domain in (None, "", "ai.onnx") and onnx.defs.has(op, opset):
        return onnx.defs.get_schema(op, opset)
    return None


def type_name(parameters: Sequence[Any], index: int) -> str:
    """Such as "T": all inputs and outputs that share it have one type. The last parameter may repeat."""
    return parameters[min(index, len(parameters) - 1)].type_str
