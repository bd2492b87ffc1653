"""The step `add_outputs`."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from modelbuild.api.lazy import onnx
from modelbuild.edit.surgery import declarations, lookup
from modelbuild.edit.surgery.operation import Bare, Context, Edit, Operation


def _tensors(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError("list the tensors, as in `add_outputs: [features]`")
    return value if isinstance(value, list) else [value]


Tensors = Annotated[
    list[str], Field(min_length=1), BeforeValidator(_tensors, json_schema_input_type=list[str] | str)
]


class AddOutputs(Bare[Tensors], Operation):
    """`[TENSOR...]`: makes inner tensors outputs too, after those that there are."""

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        lookup.require(model, lookup.at((), self.root))
        present = [value.name for value in model.graph.output]
        declarations.set_outputs(model, [*present, *self.root], context.original)
        return Edit(
            model, warnings=[f'"{name}" is an output already.' for name in self.root if name in present]
        )
