"""The section `export`, which the sources that start from an nn.Module read."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, model_validator

from modelbuild.api.options import Dim, Many, Options


class ExportInput(Options):
    """One argument of `forward`."""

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


class Export(Options):
    """How a torch module becomes ONNX. The module is put in eval mode, and all seeds are fixed."""

    opset: Annotated[int, Field(ge=7)] | None = None
    """The opset of the file. By default 17, or the exporter's own if it needs a later one."""
    exporter: Literal["torchscript", "dynamo"] = "torchscript"
    """Which of torch's two exporters to use."""
    inputs: dict[str, ExportInput] = {}
    """By name; torch and hub need them. They are passed in order, or by keyword if all are names of
    `forward`'s parameters."""
    outputs: Many[str] = []
    """A name for each tensor that `forward` returns. By default `output`, numbered if there are several."""
    tolerance: PositiveFloat | None = None
    """Replaces `verify.tolerance` for the check of the export."""
