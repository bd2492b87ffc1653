"""Whether a node fits its operator's signature, and the types of its outputs."""

from __future__ import annotations

from functools import cache

from modelbuild.api.lazy import onnx
from modelbuild.graph.opsets import fold, versions
from modelbuild.graph.opsets.node import Node, Refusal


def type_problem(node: Node) -> str | None:
    """What the node's version has against the types of its inputs. An unknown type passes."""
    formals = _formals(node.op, node.opset)
    bound: dict[str, str] = {}
    for index, tensor in enumerate(node.inputs):
        if tensor is None or not (actual := _spelt(tensor.type)):
            continue
        variable, allowed = formals[min(index, len(formals) - 1)]
        if actual not in allowed:
            return f"it does not take {actual} there"
        if variable and bound.setdefault(variable, actual) != actual:
            return f"it does not mix {bound[variable]} and {actual} there"
    return None


def check_valid(node: Node) -> None:
    """Refuse a node that is not valid in its own opset, as in a file whose opset was only relabelled."""
    schema, name = node.schema, f"opset {node.opset}"
    single = onnx.defs.OpSchema.FormalParameterOption.Single
    absent = [
        each.name for i, each in enumerate(schema.inputs) if each.option == single and not node.input(i)
    ]
    absent += [key for key, each in schema.attributes.items() if each.required and key not in node.attributes]
    if unknown := [key for key in node.attributes if key not in versions.defaults(node.op, node.opset)]:
        raise Refusal(f"it has the attribute {unknown[0]}, which it cannot have in the model's own {name}")
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        raise Refusal(f"it has {len(node.inputs)} inputs, which it cannot have in the model's own {name}")
    if absent and node.op != "Resize":  # Exporters leave out its `roi` at opset 11, and runtimes let them.
        raise Refusal(f"it lacks `{absent[0]}`, which it needs in the model's own {name}")


def check_counts(node: Node) -> None:
    if not node.schema.min_input <= len(node.inputs) <= node.schema.max_input:
        raise Refusal(f"it does not take {len(node.inputs)} inputs there")
    if node.outputs > node.schema.max_output:
        raise Refusal(f"it does not give {node.outputs} outputs there")


def output_types(node: Node, proto: onnx.NodeProto) -> dict[str, onnx.TypeProto]:
    """The types that ONNX infers for the outputs of `proto`, which is `node` written out."""
    inputs = [tensor for tensor in node.inputs if tensor is not None]
    if not all(_spelt(tensor.type) for tensor in inputs) or any(a.HasField("g") for a in proto.attribute):
        return {}
    types = {tensor.name: tensor.type for tensor in inputs}
    data = {each.name: onnx.numpy_helper.from_array(each.value) for each in inputs if fold.is_small(each)}
    try:
        return onnx.shape_inference.infer_node_outputs(node.schema, proto, types, data)
    except onnx.checker.ValidationError as error:
        raise Refusal(" ".join(str(error).split()).rstrip(".")) from None
    except onnx.shape_inference.InferenceError:
        # Runtimes accept nodes whose shapes ONNX cannot work out.
        return {}


@cache
def _formals(op: str, opset: int) -> list[tuple[str | None, set[str]]]:
    """For each input, the type variable that it shares with others, and the types that it takes."""
    return [
        (formal.type_str if formal.is_homogeneous else None, set(formal.types))
        for formal in versions.schema(op, opset).inputs
    ]


def _spelt(kind: onnx.TypeProto) -> str | None:
    """A type as schemas spell it, such as seq(tensor(float))."""
    if kind.tensor_type.elem_type:
        return f"tensor({onnx.TensorProto.DataType.Name(kind.tensor_type.elem_type).lower()})"
    for field, word in (("sequence_type", "seq"), ("optional_type", "optional")):
        if kind.HasField(field) and (inner := _spelt(getattr(kind, field).elem_type)):
            return f"{word}({inner})"
    return None
