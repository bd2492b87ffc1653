"""A node and its tensors, as a rule sees them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.graph.opsets import versions

if TYPE_CHECKING:
    from modelbuild.graph.opsets.writer import Writer

END = 2**63 - 1
"""As the end of a Slice: all that is left."""


class Refusal(Exception):
    """A node cannot be said in the target opset. The message is a clause that says why."""


@dataclass(eq=False)
class Tensor:
    """A tensor with what is known of it. Arithmetic on it writes nodes.

    `dtype`, `rank`, `size` and `required` refuse the node when the answer is not known.
    """

    writer: Writer
    name: str
    """Empty for a new constant, until a node reads it."""
    type: onnx.TypeProto
    data: np.ndarray | onnx.TensorProto | None = None

    @cached_property
    def shape(self) -> list[int | str | None] | None:
        return Port.of(onnx.ValueInfoProto(type=self.type)).shape

    @property
    def value(self) -> np.ndarray | None:
        return onnx.numpy_helper.to_array(self.data) if isinstance(self.data, onnx.TensorProto) else self.data

    @property
    def dtype(self) -> np.dtype:
        if not self.type.tensor_type.elem_type:
            raise Refusal("the type of an input is not known")
        return onnx.helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type)

    @property
    def rank(self) -> int:
        if self.shape is None:
            raise Refusal("the rank of an input is not known (`set_shapes` can give it)")
        return len(self.shape)

    def fixed(self, axis: int) -> int | None:
        """The size along `axis`, unless it is dynamic."""
        dim = self.shape[axis] if self.shape else None
        return dim if isinstance(dim, int) else None

    def size(self, axis: int) -> int:
        if (size := self.fixed(axis)) is None:
            raise Refusal(f"the size of an input's axis {axis} is not fixed (`set_shapes` can fix it)")
        return size

    def required(self, what: str) -> np.ndarray:
        """The value of a constant, which the operator calls `what`."""
        if (value := self.value) is None:
            raise Refusal(f"its input `{what}` is not a constant")
        return value

    def __add__(self, other: Any) -> Tensor:
        return self.writer.op("Add", self, other)

    def __sub__(self, other: Any) -> Tensor:
        return self.writer.op("Sub", self, other)

    def __rsub__(self, other: Any) -> Tensor:
        return self.writer.op("Sub", other, self)

    def __mul__(self, other: Any) -> Tensor:
        return self.writer.op("Mul", self, other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.writer.op("Div", self, other)


@dataclass(frozen=True)
class Node:
    """An operator of the default domain, written in `opset`."""

    op: str
    opset: int
    inputs: list[Any]
    """Tensors, with None for an absent one."""
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    unread: frozenset[int] = frozenset()
    """The outputs that nothing reads."""
    is_original: bool = False
    """Whether this is the model's own node, in whatever version, and not one that a rule added."""
    inferred: list[int | str | None] | None = None
    """The first output's shape as inferred for the whole model, which follows partly known sizes."""

    @property
    def schema(self) -> onnx.defs.OpSchema:
        return versions.schema(self.op, self.opset)

    def __getitem__(self, name: str) -> Any:
        """An attribute, or else its default, or else None."""
        return self.attributes.get(name, versions.defaults(self.op, self.opset).get(name))

    def input(self, index: int) -> Tensor | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def needs(self, output: int) -> bool:
        return output < self.outputs and output not in self.unread

    def integers(self, name: str, index: int) -> list[int] | None:
        """A list that is the attribute `name` in older versions, and a constant input in newer ones."""
        if (tensor := self.input(index)) is not None:
            return tensor.required(name).ravel().tolist()
        return self.attributes.get(name)
