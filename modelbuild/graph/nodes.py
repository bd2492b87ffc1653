"""Methods that rewrites need, mixed into onnx-graphsurgeon's own nodes and tensors by `extended`."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

from modelbuild.api.lazy import gs, np, onnx
from modelbuild.graph import schemas

END = 2**63 - 1
"""As the end of a Slice: all that is left."""
SMALL = 4096
"""Elements up to which a constant may be a shape or a list of indices."""


class CannotRewrite(Exception):
    """A node cannot be rewritten. The message is a clause that says why."""


class Tensor:
    """A `gs.Variable` or `gs.Constant`. Arithmetic on it adds nodes, and an absent optional input is false.

    `elem_type`, `kind`, `rank`, `size` and `required` raise CannotRewrite when the answer is not known.
    """

    name: str
    dtype: Any
    shape: Any
    inputs: list[Node]
    """Its producer, if it has one."""
    outputs: list[Node]
    """Its readers."""
    builder: Any
    known: np.ndarray | None = None
    """The value of a variable that follows from constants."""
    container: onnx.TypeProto | None = None
    """The type of a sequence, an optional or a map, which has no dtype or shape."""
    is_output: bool = False
    """Whether it is an output of the model."""
    is_returned: bool = False
    """Whether it is an output of the model or of a subgraph."""
    replacement: Tensor | None = None
    __array_ufunc__ = None  # so that `array * tensor` is left to `__rmul__`

    def __bool__(self) -> bool:
        return bool(self.name)

    @property
    def is_constant(self) -> bool:
        return isinstance(self, gs.Constant)

    @property
    def is_read(self) -> bool:
        return bool(self.name and self.outputs) or self.is_returned

    @property
    def is_static(self) -> bool:
        return self.shape is not None and all(isinstance(dim, int) for dim in self.shape)

    @property
    def is_small(self) -> bool:
        """Whether it is a constant of a few numbers. This loads no weights."""
        if not self.is_constant:
            return self.known is not None and self.known.size <= SMALL
        return math.prod(self.shape) <= SMALL and self.kind in "biuf"

    @property
    def value(self) -> Any:
        """The array, if the tensor is constant; otherwise None."""
        if not isinstance(self, gs.Constant):
            return self.known
        # Once it has loaded strings or packed numbers, onnx-graphsurgeon cannot export them.
        return self.values if self.elem_type.char in "?bBhHiIlLqQefd" else self.copy().values

    @property
    def scalar(self) -> Any:
        """The number, if the tensor is a constant of one element; otherwise None."""
        return self.value.item() if self.is_small and self.value.size == 1 else None

    @property
    def elem_type(self) -> np.dtype:
        if not self.dtype_code:
            raise CannotRewrite("the type of an input is not known")
        return onnx.helper.tensor_dtype_to_np_dtype(self.dtype_code)

    @property
    def dtype_code(self) -> int:
        """ONNX's number for the element type, or 0."""
        if self.dtype is None or isinstance(self.dtype, int):
            return self.dtype or 0
        return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))

    @property
    def kind(self) -> str:
        """NumPy's letter for the element type: f, i, u or b."""
        return self.elem_type.kind

    @property
    def type_proto(self) -> onnx.TypeProto:
        if self.container or not self.dtype_code:
            return self.container or onnx.TypeProto()
        return onnx.helper.make_tensor_type_proto(self.dtype_code, self.shape)

    @property
    def rank(self) -> int:
        if self.shape is None:
            raise CannotRewrite("the rank of an input is not known (`set_shapes` can give it)")
        return len(self.shape)

    def fixed(self, axis: int) -> int | None:
        """The size along `axis`, unless it is dynamic."""
        dim = self.shape[axis] if self.shape else None
        return dim if isinstance(dim, int) else None

    def size(self, axis: int) -> int:
        if (size := self.fixed(axis)) is None:
            raise CannotRewrite(f"the size of an input's axis {axis} is not fixed (`set_shapes` can fix it)")
        return size

    def required(self, what: str) -> np.ndarray:
        """The value of a constant, which the operator calls `what`."""
        if (value := self.value) is None:
            raise CannotRewrite(f"its input `{what}` is not a constant")
        return value

    def producer(self, *ops: str) -> Node | None:
        """The node that computes the tensor, if it is one of `ops`."""
        return self.inputs[0] if self.inputs and self.inputs[0].op in ops else None

    def __add__(self, other: Any) -> Tensor:
        return self.builder.op("Add", self, other)

    def __sub__(self, other: Any) -> Tensor:
        return self.builder.op("Sub", self, other)

    def __rsub__(self, other: Any) -> Tensor:
        return self.builder.op("Sub", other, self)

    def __mul__(self, other: Any) -> Tensor:
        return self.builder.op("Mul", self, other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.builder.op("Div", self, other)


class Node:
    """A `gs.Node` that knows the opset in which it is written."""

    op: str
    name: str
    domain: str | None
    attrs: dict[str, Any]
    inputs: list[Tensor]
    outputs: list[Tensor]
    subgraphs: Any
    opset: int
    doc_string: str = ""
    is_new: bool = False
    """Whether a rewrite added it."""
    first: Node | None = None
    """The node that this one is another version of."""

    @property
    def schema(self) -> onnx.defs.OpSchema:
        return schemas.schema(self.op, self.opset)

    def __getitem__(self, name: str) -> Any:
        """An attribute, or else its default, or else None."""
        return self.attrs.get(name, schemas.defaults(self.op, self.opset).get(name))

    def input(self, index: int) -> Tensor | None:
        """An optional input."""
        return self.inputs[index] or None if index < len(self.inputs) else None

    def needs(self, output: int) -> bool:
        """Whether that output may be read."""
        first = self.first or self
        return output < len(self.outputs) and (first.is_new or first.outputs[output].is_read)

    def integers(self, name: str, index: int) -> list[int] | None:
        """A list that is the attribute `name` in older opsets, and a constant input in newer ones."""
        tensor = self.input(index)
        return tensor.required(name).ravel().tolist() if tensor else self.attrs.get(name)

    @property
    def axes(self) -> list[int]:
        """The axes of a reduction, sorted and counted from the front."""
        rank = self.inputs[0].rank
        default = range(0 if self["noop_with_empty_axes"] else rank)
        return sorted(axis % rank for axis in self.integers("axes", 1) or default)

    def proto(self) -> onnx.NodeProto:
        from onnx_graphsurgeon.exporters.onnx_exporter import OnnxExporter

        return OnnxExporter.export_node(self)


def extended(item: Any, **fields: Any) -> Any:
    """`item` with the methods above, in place. Deriving them from its classes would import onnx early."""
    if not isinstance(item, Node | Tensor):
        item.__class__ = _subclass(item.__class__)
    vars(item).update(fields)
    return item


@cache
def _subclass(base: Any) -> type:
    # A constant's shape would be a tuple, and so equal to no variable's.
    members = {"shape": property(lambda self: list(base.shape.fget(self)))} if base is gs.Constant else {}
    return type(base.__name__, (Node if base is gs.Node else Tensor, base), members)
