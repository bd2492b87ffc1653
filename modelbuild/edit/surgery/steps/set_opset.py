"""The step `set_opset`."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from modelbuild.api.lazy import onnx
from modelbuild.edit.surgery.operation import Bare, Context, Edit, Operation
from modelbuild.graph import interface
from modelbuild.graph.opsets.convert import to_opset


def _version(value: Any) -> Any:
    if isinstance(value, dict) and set(value) != {"version"}:
        raise ValueError("give the version, as in `set_opset: 11`")
    return value["version"] if isinstance(value, dict) else value


class SetOpset(Bare[Annotated[int, Field(ge=1), BeforeValidator(_version)]], Operation):
    """The version to convert the model to, up or down."""

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        return Edit(to_opset(model, self.root), [f"opset {interface.opset(model)} -> {self.root}"])
