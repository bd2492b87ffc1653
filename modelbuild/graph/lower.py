"""Rewriting a graph into what a target takes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from modelbuild.api.lazy import onnx
from modelbuild.graph import interface
from modelbuild.graph.opsets.convert import to_opset


@dataclass(frozen=True)
class Lowered:
    model: onnx.ModelProto
    notes: list[str]


def lower(
    model: onnx.ModelProto, *, lacks: Collection[str] = (), opset: int | None = None, static: bool = False
) -> Lowered:
    return Lowered(to_opset(model, opset) if opset and interface.opset(model) > opset else model, [])
