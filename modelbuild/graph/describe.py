"""An ONNX file, with the shapes that can be inferred. Weights in side files are not read."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from modelbuild.api.description import SHOWN, Description, Node, TensorInfo, elements
from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.api.port import Port
from modelbuild.graph import files, interface, shapes, walk


def describe(path: Path) -> Description:
    model = files.load_structure(path)
    try:
        return _describe(model)
    except (KeyError, ValueError, TypeError):
        # Protobuf accepts any number as a type, and any bytes as a tensor.
        raise BuildError(
            f"{path.name} is damaged: one of its tensors or attributes cannot be read."
        ) from None


def _describe(model: onnx.ModelProto) -> Description:
    # An invalid model is the one that most needs looking at.
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        shapes.infer(model)
    nodes = list(_nodes(model.graph, ChainMap(), None))
    for function in model.functions:
        body = onnx.GraphProto(node=function.node, value_info=function.value_info)
        nodes += _nodes(body, ChainMap(), function.name)
    facts = {
        "opset": interface.opset(model),
        "domains": {
            each.domain: each.version for each in model.opset_import if each.domain not in ("", "ai.onnx")
        },
        "ir_version": model.ir_version,
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "side_files": side_files(model),
    }
    parameters = elements(map(_constant, walk.tensors(model)))
    return Description("onnx", interface.inputs(model), interface.outputs(model), facts, nodes, parameters)


def side_files(model: onnx.ModelProto) -> list[str]:
    return sorted(set(map(files.side_file_name, files.external_tensors(model))))


def _nodes(graph: onnx.GraphProto, outer: ChainMap[str, TensorInfo], within: str | None) -> Iterator[Node]:
    scope = outer.new_child()
    for value in (*graph.input, *graph.value_info, *graph.output):
        scope[value.name] = TensorInfo(**vars(Port.of(value)))
    scope.update((tensor.name, _constant(tensor)) for tensor in graph.initializer)
    for node in graph.node:
        if node.op_type == "Constant" and node.output and any(each.HasField("t") for each in node.attribute):
            scope[node.output[0]] = _constant(node.attribute[0].t, node.output[0])
        inputs, outputs = (
            [scope.get(name) or TensorInfo(name, "unknown", None) for name in names]
            for names in (node.input, node.output)
        )
        op = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        attributes = {each.name: _attribute(each) for each in node.attribute if not each.HasField("g")}
        yield Node(node.name, op, inputs, outputs, attributes, within)
        for each in node.attribute:
            if each.HasField("g"):
                yield from _nodes(each.g, scope, f"{node.name or op}.{each.name}")


def _constant(tensor: onnx.TensorProto, name: str | None = None) -> TensorInfo:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    is_shown = math.prod(tensor.dims) <= SHOWN and dtype.kind in "biuf" and not tensor.external_data
    value = onnx.numpy_helper.to_array(tensor).tolist() if is_shown else None
    return TensorInfo(tensor.name if name is None else name, dtype.name, list(tensor.dims), True, value)


def _attribute(attribute: onnx.AttributeProto) -> Any:
    if attribute.ref_attr_name:
        return f"@{attribute.ref_attr_name}"
    if attribute.HasField("t"):
        return _constant(attribute.t, "")
    kinds = onnx.AttributeProto
    if attribute.type in (kinds.FLOAT, kinds.FLOATS, kinds.INT, kinds.INTS, kinds.STRING, kinds.STRINGS):
        return onnx.helper.get_attribute_value(attribute)
    return f"<{kinds.AttributeType.Name(attribute.type).lower()}>"
