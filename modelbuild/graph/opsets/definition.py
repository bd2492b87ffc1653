"""Replacing a node by the function with which ONNX defines its operator."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from modelbuild.api.lazy import onnx
from modelbuild.graph import schemas, walk
from modelbuild.graph.nodes import Node, Tensor, Unsupported
from modelbuild.graph.rewriter import Rewriter


def expand(node: Node, b: Rewriter, otherwise: str) -> list[Tensor]:
    """The outputs of the definition's body. `otherwise` is the reason to give if there is none to use."""
    function = _function(node)
    if function is None or not function.node:
        raise Unsupported(otherwise)
    opset = next((entry.version for entry in function.opset_import if not entry.domain), node.opset)
    scope: dict[str, Any] = dict.fromkeys(function.output)
    scope.update((name, node.input(index)) for index, name in enumerate(function.input))

    def write(body: Iterable[onnx.NodeProto]) -> None:
        for inner in body:
            inputs: list[Any] = [scope.get(name) for name in inner.input]
            given = {
                each.name: node[each.ref_attr_name] if each.ref_attr_name else schemas.attribute_value(each)
                for each in inner.attribute
            }
            if isinstance(given.get("value"), onnx.TensorProto):
                given["value"] = b.tensor(onnx.numpy_helper.to_array(given["value"]))
            if inner.op_type == "If" and inputs[0].value is not None:
                branch = given["then_branch" if inputs[0].value.item() else "else_branch"]
                write(branch.node)
                results = [scope[value.name] for value in branch.output]
            elif walk.subgraphs(inner):
                raise Unsupported(otherwise)
            else:
                results = b.add(inner.op_type, opset, inputs, given, len(inner.output))
            scope.update((name, result) for name, result in zip(inner.output, results, strict=False) if name)

    write(function.node)
    return [scope[name] for name in function.output[: len(node.outputs)]]


def _function(node: Node) -> onnx.FunctionProto | None:
    schema: Any = node.schema
    if schema.has_context_dependent_function:
        call = node.proto()
        call.output[1:] = [name if node.needs(index) else "" for index, name in enumerate(call.output[1:], 1)]
        types = [each.type_proto.SerializeToString() for each in node.inputs]
        opset = min(schema.context_dependent_function_opset_versions)
        body = schema.get_context_dependent_function_with_opset_version(
            opset, call.SerializeToString(), types
        )
    elif schema.has_function:
        body = schema.get_function_with_opset_version(min(schema.function_opset_versions))
    else:
        return None
    return onnx.FunctionProto.FromString(body)
