"""An input or an output of a model."""

from __future__ import annotations

from dataclasses import dataclass

from modelbuild.api.lazy import onnx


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
