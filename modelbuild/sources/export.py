"""The section `export`, which the sources that start from an nn.Module read."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, model_validator

from modelbuild.api.options import Dim, Many, Options, Plain


class ExportInput(Options):
    """One tensor for `forward`."""

    shape: list[Dim]
    """A name in place of a number is a dynamic dimension."""
    dtype: Literal["float32", "float16", "float64", "uint8", "int8", "int32", "int64", "bool"] = "float32"
    """The type of a value."""

    @model_validator(mode="before")
    @classmethod
    def _is_no_bare_shape(cls, data: Any) -> Any:
        if isinstance(data, list):
            raise ValueError("write the sizes as {shape: [...]}")
        return data


class _OrValue:
    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return {"anyOf": [handler(schema), *({"type": kind} for kind in ("number", "boolean", "string"))]}


class Export(Options):
    """How a torch module becomes ONNX. The module is put in eval mode, and all seeds are fixed."""

    opset: Annotated[int, Field(ge=7)] | None = None
    """The opset of the file. By default 17, or the exporter's own if it needs a later one."""
    exporter: Literal["torchscript", "dynamo"] | None = None
    """Which of torch's two exporters to use. By default torchscript, and dynamo if that fails."""
    inputs: dict[str, Annotated[ExportInput, _OrValue()]] = {}
    """By name; torch and hub need them. They are passed in order, by keyword if all are names of
    `forward`'s parameters, or else as one dict."""
    args: dict[str, Plain] = {}
    """Arguments of `forward` that are no tensors, such as `iters: 3`. A scalar may stand in `inputs` too."""
    outputs: Many[str] = []
    """A name for each tensor that `forward` returns. By default `output`, numbered if there are several."""
    tolerance: PositiveFloat | None = None
    """Replaces `verify.tolerance` for the check of the export."""

    @model_validator(mode="before")
    @classmethod
    def _with_values_apart(cls, data: Any) -> Any:
        inputs, args = (
            (data.get(key) or {} for key in ("inputs", "args")) if isinstance(data, dict) else ({}, {})
        )
        if not isinstance(inputs, dict) or not isinstance(args, dict):
            return data
        tensors = {name: given for name, given in inputs.items() if not isinstance(given, str | int | float)}
        if not tensors or tensors == inputs:
            return data
        values = {name: given for name, given in inputs.items() if name not in tensors}
        return data | {"inputs": tensors, "args": values | args}
