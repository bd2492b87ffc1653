"""Replacing a node by the function with which ONNX defines its operator."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from modelbuild.api.lazy import onnx
from modelbuild.graph import walk
from modelbuild.graph.opsets import versions
from modelbuild.graph.opsets.node import Node, Refusal, Tensor

if TYPE_CHECKING:
    from modelbuild.graph.opsets.writer import Writer


def expand(node: Node, b: Writer, otherwise: str) -> list[Tensor]:
    """The outputs of the definition's body. `otherwise` is the refusal when there is none to use."""
    function = _function(node, b)
    if function is None or not function.node:
        raise Refusal(otherwise)
    opset = next((entry.version for entry in function.opset_import if not entry.domain), node.opset)
    scope: dict[str, Any] = dict.fromkeys(function.output)
    scope.update((name, node.input(index)) for index, name in enumerate(function.input))

    def write(body: Iterable[onnx.NodeProto]) -> None:
        for inner in body:
            inputs: list[Any] = [scope.get(name) for name in inner.input]
            given = {
                each.name: node[each.ref_attr_name] if each.ref_attr_name else versions.attribute_value(each)
                for each in inner.attribute
            }
            if inner.op_type == "If" and inputs[0].value is not None:
                branch = given["then_branch" if inputs[0].value.item() else "else_branch"]
                write(branch.node)
                results = [scope[value.name] for value in branch.output]
            elif walk.subgraphs(inner):
                raise Refusal(otherwise)
            else:
                results = b.add(inner.op_type, opset, inputs, given, len(inner.output))
            scope.update((name, result) for name, result in zip(inner.output, results, strict=False) if name)

    write(function.node)
    return [scope[name] for name in function.output[: node.outputs]]


def _function(node: Node, b: Writer) -> onnx.FunctionProto | None:
    schema: Any = node.schema
    if schema.has_context_dependent_function:
        inputs = [f"input_{index}" if each else "" for index, each in enumerate(node.inputs)]
        outputs = [f"output_{i}" if not i or node.needs(i) else "" for i in range(node.outputs)]
        types = [(each.type if each else onnx.TypeProto()).SerializeToString() for each in node.inputs]
        call = b.proto(node, inputs, outputs).SerializeToString()
        opset = min(schema.context_dependent_function_opset_versions)
        body = schema.get_context_dependent_function_with_opset_version(opset, call, types)
    elif schema.has_function:
        body = schema.get_function_with_opset_version(min(schema.function_opset_versions))
    else:
        return None
    return onnx.FunctionProto.FromString(body)
