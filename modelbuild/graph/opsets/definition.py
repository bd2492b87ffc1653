"""Replacing a node by the function with which ONNX defines its operator."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from modelbuild.api.lazy import onnx
from modelbuild.graph import schemas, walk
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.rewriter import Rewriter


def expand(node: Node, b: Rewriter, otherwise: str) -> list[Tensor]:
    """The outputs of the definition's body. `otherwise` is the reason to give if there is none to use."""
    function = _function(node)
    if function is None or not function.node:
        raise CannotRewrite(otherwise)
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
            elif inner.op_type == "Scan" and set(given) == {"body", "num_scan_inputs"}:
                results = scan(given["body"], inputs, len(inputs) - given["num_scan_inputs"])
            elif walk.subgraphs(inner):
                raise CannotRewrite(otherwise)
            else:
                results = b.add(inner.op_type, opset, inputs, given, len(inner.output))
            scope.update((name, result) for name, result in zip(inner.output, results, strict=False) if name)

    def scan(body: onnx.GraphProto, inputs: list[Tensor], states: int) -> list[Tensor]:
        state, items = inputs[:states], []
        for step in range(inputs[-1].size(0)):
            slices = [b.gather(each, step, 0) for each in inputs[states:]]
            scope.update(zip((value.name for value in body.input), state + slices, strict=True))
            write(body.node)
            state = [scope[value.name] for value in body.output[:states]]
            items.append([b.op("Unsqueeze", scope[value.name], axes=[0]) for value in body.output[states:]])
        return state + [b.concat(each, 0) for each in zip(*items, strict=True)]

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
