"""The step `set_attribute`."""

from __future__ import annotations

from typing import Any

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.lazy import np, onnx
from modelbuild.api.options import Options
from modelbuild.edit.surgery import declarations, schemas
from modelbuild.edit.surgery.numbers import Value, as_array
from modelbuild.edit.surgery.operation import Context, Edit, Operation
from modelbuild.edit.surgery.selection import Nodes, label
from modelbuild.graph import interface, walk


class SetAttribute(Options, Operation):
    """Gives nodes an attribute, or a new value for it."""

    nodes: Nodes
    """The nodes."""
    name: str
    """The attribute, such as `alpha`."""
    value: Value
    """A number, a text or a list. It is given the type that the operator declares."""

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        selected = self.nodes.find(model)
        nodes = [node for node in walk.nodes(model) if selected.has(node)]
        for node in nodes:
            old = next((each for each in node.attribute if each.name == self.name), None)
            new = self._attribute(node, self._type(node, old, interface.opset(model)), old)
            (node.attribute.add() if old is None else old).CopyFrom(new)
        declarations.refresh(model, context.original)
        return Edit(model, [f"set {self.name} on {len(nodes)} node{'s' * (len(nodes) > 1)}"])

    def _type(self, node: onnx.NodeProto, old: onnx.AttributeProto | None, opset: int) -> str:
        """The name of the attribute's type, such as INTS."""
        schema = schemas.find(node.op_type, node.domain, opset)
        if schema is None:
            like = onnx.helper.make_attribute(self.name, self.value) if old is None else old
            return onnx.AttributeProto.AttributeType.Name(like.type)
        if self.name not in schema.attributes:
            is_input = self.name in (parameter.name for parameter in schema.inputs)
            hint = (
                "It is an input: use `set_constant`." if is_input else closest(self.name, schema.attributes)
            )
            raise BuildError(
                f'{node.op_type} has no attribute "{self.name}" in opset {opset}. {hint}', ("name",)
            )
        return schema.attributes[self.name].type.name  # type: ignore[attr-defined]  # the stub lacks it

    def _attribute(
        self, node: onnx.NodeProto, kind: str, old: onnx.AttributeProto | None
    ) -> onnx.AttributeProto:
        value: Any = self.value
        if kind == "TENSOR":
            like = np.zeros(1, np.float32) if old is None else onnx.numpy_helper.to_array(old.t)
            value = onnx.numpy_helper.from_array(as_array(value, like.dtype, like.shape))
        elif kind in ("INT", "FLOAT", "STRING") and isinstance(value, list | dict):
            raise BuildError(f'{self.name} of "{label(node)}" is one value, not a list.', ("value",))
        elif kind in ("INT", "INTS", "FLOAT", "FLOATS"):
            if self.name in ("to", "dtype") and isinstance(value, str):
                value = _type_code(value)
            array = as_array(value, np.dtype(np.int64 if kind.startswith("INT") else np.float64))
            value = array.ravel().tolist() if kind.endswith("S") else array.item()
        elif kind in ("STRING", "STRINGS"):
            items = [str(item) for item in (value if isinstance(value, list) else [value])]
            value = items if kind == "STRINGS" else items[0]
        else:
            raise BuildError(
                f"{self.name} is a {kind.lower()}, which only a `python` step can set.", ("name",)
            )
        return onnx.helper.make_attribute(self.name, value, attr_type=getattr(onnx.AttributeProto, kind))


def _type_code(name: str) -> int:
    """A type by NumPy's name or ONNX's."""
    codes = {key.lower(): code for key, code in onnx.TensorProto.DataType.items()}
    codes |= {"float32": onnx.TensorProto.FLOAT, "float64": onnx.TensorProto.DOUBLE}
    if name.lower() not in codes:
        raise BuildError(f'there is no type "{name}". {closest(name, codes)}', ("value",))
    return codes[name.lower()]
