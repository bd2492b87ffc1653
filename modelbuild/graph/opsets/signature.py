"""Whether a node fits its operator's signature."""

from __future__ import annotations

from functools import cache

from modelbuild.api.lazy import np, onnx
from modelbuild.graph import schemas
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor


def type_problem(node: Node, inputs: list[Tensor] | None = None) -> str | None:
    """What the node's version has against the types of its inputs. An unknown type passes."""
    formals = _formals(node.op, node.opset)
    bound: dict[str, str] = {}
    for index, tensor in enumerate(inputs or node.inputs):
        if not (actual := _spelling(tensor.type_proto)):
            continue
        variable, allowed = formals[min(index, len(formals) - 1)]
        if actual not in allowed:
            return f"it does not take {actual} there"
        if variable and bound.setdefault(variable, actual) != actual:
            return f"it does not mix {bound[variable]} and {actual} there"
    return None


def check_valid(node: Node) -> None:
    """Refuse a node that is not valid in its own opset, as in a file whose opset was only relabelled."""
    if not schemas.exists(node.op, node.opset):
        raise CannotRewrite(f"opset {node.opset} has no such operator")
    for operands in (node.inputs, node.outputs):
        while operands and not operands[-1]:
            operands.pop()
    schema, name = node.schema, f"opset {node.opset}"
    single = onnx.defs.OpSchema.FormalParameterOption.Single
    absent = [
        each.name for i, each in enumerate(schema.inputs) if each.option == single and not node.input(i)
    ]
    absent += [key for key, each in schema.attributes.items() if each.required and key not in node.attrs]
    if unknown := [key for key in node.attrs if key not in schemas.defaults(node.op, node.opset)]:
        raise CannotRewrite(
            f"it has the attribute {unknown[0]}, which it cannot have in the model's own {name}"
        )
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        raise CannotRewrite(
            f"it has {len(node.inputs)} inputs, which it cannot have in the model's own {name}"
        )
    if absent and node.op != "Resize":  # Exporters leave out its `roi` at opset 11, and runtimes let them.
        raise CannotRewrite(f"it lacks `{absent[0]}`, which it needs in the model's own {name}")


def conform(node: Node) -> None:
    """Give the attributes the types that the schema declares, and refuse what it does not allow."""
    schema, kinds = node.schema, onnx.defs.OpSchema.AttrType
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        raise CannotRewrite(f"it does not take {len(node.inputs)} inputs there")
    if len(node.outputs) > schema.max_output:
        raise CannotRewrite(f"it does not give {len(node.outputs)} outputs there")
    for formal, output in zip(schema.outputs, node.outputs, strict=False):
        if (actual := _spelling(output.type_proto)) and actual not in formal.types:
            raise CannotRewrite(f"it does not give {actual} there")
    for name, value in node.attrs.items():
        if name not in (declared := schema.attributes):
            raise CannotRewrite(f"it has no attribute {name} there")
        if declared[name].type in (kinds.FLOAT, kinds.FLOATS):
            node.attrs[name] = np.asarray(value, float).tolist()
    node.attrs = {name: value for name, value in node.attrs.items() if not isinstance(value, list) or value}


@cache
def _formals(op: str, opset: int) -> list[tuple[str | None, set[str]]]:
    """For each input, the type variable that it shares with others, and the types that it takes."""
    return [
        (formal.type_str if formal.is_homogeneous else None, set(formal.types))
        for formal in schemas.schema(op, opset).inputs
    ]


def _spelling(kind: onnx.TypeProto) -> str | None:
    """A type as schemas spell it, such as seq(tensor(float))."""
    if kind.tensor_type.elem_type:
        return f"tensor({onnx.TensorProto.DataType.Name(kind.tensor_type.elem_type).lower()})"
    for field, word in (("sequence_type", "seq"), ("optional_type", "optional")):
        if kind.HasField(field) and (inner := _spelling(getattr(kind, field).elem_type)):
            return f"{word}({inner})"
    return None
