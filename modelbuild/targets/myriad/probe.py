"""Finding every node that the compiler rejects. It stops at the first, so each kind is compiled alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

from modelbuild.api.lazy import onnx
from modelbuild.api.port import Port
from modelbuild.api.step import Job
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import files, interface, shapes, walk
from modelbuild.graph.varying import varying
from modelbuild.targets.myriad.network import TOOLCHAIN, Network

SETTINGS = {"shaves": 4, "cmx_slices": 4, "hardware_acceleration": False}
"""Without the hardware's tiling, no single node takes long."""


def rejected(job: Job, model: onnx.ModelProto) -> list[tuple[onnx.NodeProto, str]]:
    """The nodes of `model` that fail alone, each with the compiler's error."""
    shapes.infer(model)
    graph = model.graph
    live = varying(model)
    values = {value.name: value for value in (*graph.input, *graph.value_info, *graph.output)}
    ports = {name: Port.of(values[name]) for name in live if name in values}
    kinds = defaultdict(list)
    for node in graph.node:
        if not live.isdisjoint(node.output):
            kinds[_kind(node, ports)].append(node)

    constants = {tensor.name: tensor for tensor in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output if name not in live}
    builds = []
    for index, (node, *_) in enumerate(kinds.values()):
        alone = _alone(model, node, values, constants, makers)
        network = Network(files.save(alone, job.scratch / f"probe-{index}"), interface.inputs(alone), [])
        request = network.request(network.dtypes("float16"), "float16")
        builds.append(request | SETTINGS | {"blob": job.scratch / "probe.blob"})
    try:
        errors = invoke(TOOLCHAIN, "compile", {"builds": builds}, job, job.options["timeout"])["errors"]
    except ToolError:
        # The compiler's own first error is still there to report.
        return []
    return [
        (node, error) for nodes, error in zip(kinds.values(), errors, strict=True) if error for node in nodes
    ]


def _kind(node: onnx.NodeProto, ports: Mapping[str, Port]) -> Hashable:
    """What decides whether a node is supported: its operator, its modes, and its inputs' types and ranks."""
    modes = tuple(
        (attribute.name, attribute.s, attribute.i, len(attribute.ints)) for attribute in node.attribute
    )
    inputs = tuple(
        (ports[name].dtype, len(ports[name].shape or ())) if name in ports else None for name in node.input
    )
    return node.domain, node.op_type, modes, inputs


def _alone(
    model: onnx.ModelProto,
    node: onnx.NodeProto,
    values: Mapping[str, onnx.ValueInfoProto],
    constants: Mapping[str, onnx.TensorProto],
    makers: Mapping[str, onnx.NodeProto],
) -> onnx.ModelProto:
    """`node` with its constants, and with the nodes that compute them."""
    graph = onnx.GraphProto(name="probe", output=[{"name": name} for name in node.output if name])
    seen: set[str] = set()

    def add(reader: Any) -> None:
        seen.update(reader.output)
        for name in walk.reads(reader):
            if name in seen:
                continue
            seen.add(name)
            if name in constants:
                graph.initializer.append(constants[name])
            elif name in makers:
                add(makers[name])
            else:
                graph.input.append(values.get(name, onnx.ValueInfoProto(name=name)))
        graph.node.append(reader)

    add(node)
    return onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, graph=graph)
