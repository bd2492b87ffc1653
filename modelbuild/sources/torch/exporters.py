"""torch's two exporters. Each leaves a node's module in its doc_string, and no trace of this machine."""

from __future__ import annotations

import ast
import io
import re
from pathlib import Path
from typing import Any

from modelbuild.api.lazy import onnx
from modelbuild.api.port import Port
from modelbuild.check.verify.samples import Sample
from modelbuild.graph import files, names, schemas, walk
from modelbuild.sources.torch.call import Call

DEFAULT_OPSET = 17
TORCHSCRIPT_NEWEST = 20
DYNAMO_OLDEST = 18


def torchscript(
    call: Call, ports: list[Port], samples: list[Sample], opset: int | None, folder: Path
) -> onnx.ModelProto:
    """Where torch can write an operator only in a later opset than `opset`, the model comes back in that."""
    import torch

    args = call.arguments(samples[0].inputs)
    size = sum(
        tensor.nbytes for tensor in call.module.state_dict().values() if isinstance(tensor, torch.Tensor)
    )
    version = min(opset or DEFAULT_OPSET, TORCHSCRIPT_NEWEST)
    # Past protobuf's limit, torch needs a folder for side files.
    target = str(folder / files.MODEL) if size > files.INLINE_LIMIT else io.BytesIO()
    try:
        with call.of_tensors_only(args) as module:
            torch.onnx.export(
                module,
                args,
                target,
                dynamo=False,
                opset_version=version,
                input_names=list(map(_alias, call.inputs)),
                output_names=list(map(_alias, call.outputs)),
                dynamic_axes={_alias(port.name): _dynamic(port) for port in ports},
            )
    except torch.onnx.errors.OnnxExporterError as error:
        if version == TORCHSCRIPT_NEWEST or "opset" not in str(error).lower():
            raise
        later = DEFAULT_OPSET if version < DEFAULT_OPSET else TORCHSCRIPT_NEWEST
        return torchscript(call, ports, samples, later, folder)
    model = files.load(folder) if isinstance(target, str) else onnx.load_from_string(target.getvalue())
    aliases = {name: _alias(name) for name in (*call.inputs, *call.outputs) if name.isdigit()}
    names.rename(model.graph, aliases | {alias: name for name, alias in aliases.items()})
    modules = {name for name, _ in call.module.named_modules()}
    for node in walk.nodes(model):
        _set_module(node, _module_of_scope(node.name, modules))
    return model


def dynamo(
    call: Call, ports: list[Port], samples: list[Sample], opset: int | None, folder: Path
) -> onnx.ModelProto:
    import torch

    # This exporter takes a size of 1 for a constant, and the third sample has the fewest of those.
    args = call.arguments(samples[:3][-1].inputs)
    dynamic = tuple(_dynamic(port) or None for port in ports)
    with call.of_tensors_only(args) as module:
        program = torch.onnx.export(
            module,
            args,
            dynamo=True,
            verbose=False,
            opset_version=max(opset or 0, DYNAMO_OLDEST),
            input_names=call.inputs,
            output_names=call.outputs,
            dynamic_shapes={"tensors": dynamic} if any(dynamic) else None,
        )
    call.bounds = _bounds(program.exported_program, call.inputs, ports)
    program.save(folder / files.MODEL, external_data=True)
    model = files.load(folder)
    # It writes an operator of a later opset, such as DeformConv, with no error.
    ops = {node.op_type for node in walk.nodes(model) if not node.domain} & schemas.history().keys()
    needed = max((schemas.history()[op][0] for op in ops), default=0)
    if needed > max(opset or 0, DYNAMO_OLDEST):
        return dynamo(call, ports, samples, needed, folder)
    for graph in (*walk.graphs(model.graph), *model.functions):
        for node in graph.node:
            _set_module(node, _module_of_metadata(node))
    for graph in walk.graphs(model.graph):
        for item in (graph, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
            item.ClearField("metadata_props")
    return model


def _bounds(program: Any, order: list[str], ports: list[Port]) -> dict[str, tuple[float, float]]:
    values: dict[str, Any] = {node.name: node.meta.get("val") for node in program.graph.nodes}
    traced: dict[str, Any] = dict(
        zip(order, (values.get(name) for name in program.graph_signature.user_inputs), strict=False)
    )
    bounds = {}
    for port in (port for port in ports if traced.get(port.name) is not None):
        for axis, name in _dynamic(port).items():
            size = traced[port.name].shape[axis]
            if isinstance(size, int):
                bounds[name] = float(size), float(size)
            elif known := program.range_constraints.get(size.node.expr):
                bounds[name] = float(known.lower), float(known.upper)
    return bounds


def _alias(name: str) -> str:
    """TorchScript keeps the names that are numbers for itself."""
    return f"numbered_{name}" if name.isdigit() else name


def _dynamic(port: Port) -> dict[int, str]:
    return {axis: dim for axis, dim in enumerate(port.shape or []) if isinstance(dim, str)}


def _set_module(node: onnx.NodeProto, module: str) -> None:
    node.ClearField("metadata_props")
    node.ClearField("doc_string")
    if module:
        node.doc_string = module


def _module_of_metadata(node: onnx.NodeProto) -> str:
    """The scopes are the modules around the node, from the outside in, and then the node itself."""
    scopes = next((item.value for item in node.metadata_props if item.key.endswith("name_scopes")), "[]")
    return "".join(ast.literal_eval(scopes)[-2:-1])


def _module_of_scope(name: str, modules: set[str]) -> str:
    """/layer1/layer1.0/relu_1/Relu is in layer1.0.relu.

    In such a name, a numbered module repeats its parent, and a module's second call is numbered.
    """
    path = last = ""
    for scope in name.split("/")[1:-1]:
        part = scope.removeprefix(f"{last}.")
        longer = (f"{path}.{text}".lstrip(".") for text in (part, re.sub(r"_\d+$", "", part)))
        path = next((candidate for candidate in longer if candidate in modules), path)
        last = scope
    return path
