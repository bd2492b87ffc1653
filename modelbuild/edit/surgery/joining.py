"""Appending one model to another of the same opset."""

from __future__ import annotations

from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.api.port import Port
from modelbuild.graph import interface, names, walk

Links = dict[str, str]
"""For each connected input of the second model, the output of the first that it gets."""


def append(first: onnx.ModelProto, second: onnx.ModelProto, links: Links) -> None:
    """Copy `second` into `first`. The ports that remain keep their names; inputs of one name are shared."""
    _refuse_clashes(first, second, links)
    _drop(first.graph.output, set(links.values()))
    _drop(second.graph.input, set(links))
    _separate_names(first, second, links)
    _drop(second.graph.input, {value.name for value in first.graph.input})
    second.graph.ClearField("name")
    first.graph.MergeFrom(second.graph)
    domains = {entry.domain for entry in first.opset_import} | {"", "ai.onnx"}
    first.opset_import.extend(entry for entry in second.opset_import if entry.domain not in domains)
    first.ir_version = max(first.ir_version, second.ir_version)


def agree(one: Port, other: Port) -> bool:
    """Whether one tensor could be both."""
    if one.dtype != other.dtype:
        return False
    if one.shape is None or other.shape is None:
        return True
    return len(one.shape) == len(other.shape) and all(
        a == b or not (isinstance(a, int) and isinstance(b, int))
        for a, b in zip(one.shape, other.shape, strict=True)
    )


def _refuse_clashes(first: onnx.ModelProto, second: onnx.ModelProto, links: Links) -> None:
    inputs = {port.name: port for port in interface.inputs(first)}
    outputs = {value.name for value in first.graph.output} - set(links.values())
    clashes = [
        port.name
        for port in interface.inputs(second)
        if port.name not in links and (port.name in outputs or not agree(inputs.get(port.name, port), port))
    ]
    clashes += [value.name for value in second.graph.output if value.name in outputs or value.name in inputs]
    if clashes:
        raise BuildError(f'both models have an input or output named "{clashes[0]}". `rename` one first.')


def _separate_names(first: onnx.ModelProto, second: onnx.ModelProto, links: Links) -> None:
    """Where names meet, a port of the second keeps its own, and otherwise the first model does."""
    ports = {value.name for value in (*second.graph.input, *second.graph.output)}
    in_first, in_second = names.everywhere(first), names.everywhere(second)
    unique = names.dispenser(in_first | in_second | links.keys())
    inner = in_first - {value.name for value in first.graph.input}
    yielded = {name: unique(name) for name in sorted(inner & ports)}
    moved = {name: unique(name) for name in sorted(in_first & (in_second - ports))}
    moved |= {name: yielded.get(output, output) for name, output in links.items()}
    passed_through = [(value, value.name) for value in second.graph.output if value.name in links]
    names.rename(first.graph, yielded)
    names.rename(second.graph, moved)
    for value, name in passed_through:
        second.graph.node.append(onnx.helper.make_node("Identity", [value.name], [name]))
        value.name = name
    unique = names.dispenser({node.name for node in walk.nodes(first)})
    for node in walk.nodes(second):
        node.name = node.name and unique(node.name)


def _drop(values: Any, unwanted: set[str]) -> None:
    for index in reversed(range(len(values))):
        if values[index].name in unwanted:
            del values[index]
