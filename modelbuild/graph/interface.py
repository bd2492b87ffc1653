"""A model as its caller sees it: inputs, outputs and opset."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from modelbuild.api.lazy import onnx
from modelbuild.api.port import Port


def inputs(model: onnx.ModelProto) -> list[Port]:
    """The inputs that must be fed. Old files also list their initializers."""
    constants = {tensor.name for tensor in model.graph.initializer}
    return [Port.of(value) for value in model.graph.input if value.name not in constants]


def outputs(model: onnx.ModelProto) -> list[Port]:
    return [Port.of(value) for value in model.graph.output]


def opset(model: onnx.ModelProto) -> int:
    return next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 1)


def describe(model: onnx.ModelProto) -> dict[str, Any]:
    """The inputs and outputs, as manifest.json lists them."""
    return {"inputs": list(map(asdict, inputs(model))), "outputs": list(map(asdict, outputs(model)))}
