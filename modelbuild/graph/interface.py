"""A model as its caller sees it: inputs, outputs and opset."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from modelbuild.lazy import onnx


@dataclass(frozen=True)
class Port:
    """An input or an output. A dynamic dimension is its name, or None; so is a shape of unknown rank."""

    name: str
    dtype: str
    shape: list[int | str | None] | None

    @classmethod
    def of(cls, value: onnx.ValueInfoProto) -> Port:
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name if tensor.elem_type else "unknown"
        shape: list[int | str | None] = [
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
            for dim in tensor.shape.dim
        ]
        return cls(value.name, dtype, shape if tensor.HasField("shape") else None)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and all(isinstance(dim, int) for dim in self.shape)

    def __str__(self) -> str:
        dims = "?" if self.shape is None else ",".join("?" if dim is None else str(dim) for dim in self.shape)
        return f"{self.name} {self.dtype}[{dims}]"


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
