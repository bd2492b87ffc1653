"""A frozen TensorFlow graph or a SavedModel. Neither need record the shapes of inner tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelbuild.api.description import Description, Node, TensorInfo, elements
from modelbuild.api.errors import BuildError
from modelbuild.api.port import Port
from modelbuild.sources.tensorflow import graphdef

_SOURCES = ("Const", "Placeholder", "VarHandleOp", "VariableV2")
_NO_RESULT = (*_SOURCES, "NoOp", "Assert")
_DEFAULT_SIGNATURE = "serving_default"


def describe(path: Path) -> Description:
    return _saved_model(path) if path.name == graphdef.SAVED_MODEL else _frozen(path)


def _frozen(path: Path) -> Description:
    """The outputs are what nothing reads."""
    graph = graphdef.read_frozen(path)
    read = {_producer(name) for node in graph.node for name in node.input}
    outputs = [_output(node) for node in graph.node if node.name not in read and node.op not in _NO_RESULT]
    return _description("tensorflow", graphdef.placeholders(graph), outputs, {}, graph, graph.node)


def _saved_model(path: Path) -> Description:
    """Only what the signature computes: the graph also holds what saves and restores it."""
    meta = graphdef.read_saved(path)
    signatures = {entry.key: entry.value for entry in meta.signatures if not entry.key.startswith("__")}
    if not signatures:
        raise BuildError("the SavedModel has no signature. Save it again, with `signatures=`.")
    chosen = _DEFAULT_SIGNATURE if _DEFAULT_SIGNATURE in signatures else min(signatures)
    inputs, outputs = (
        [graphdef.port(entry.key, entry.value) for entry in sorted(entries, key=lambda entry: entry.key)]
        for entries in (signatures[chosen].inputs, signatures[chosen].outputs)
    )
    reads = {node.name: node.input for node in meta.graph.node}
    needed, pending = set(), [entry.value.name for entry in signatures[chosen].outputs]
    while pending:
        if (name := _producer(pending.pop())) not in needed:
            needed.add(name)
            pending += reads.get(name, ())
    nodes = [node for node in meta.graph.node if node.name in needed]
    return _description("saved_model", inputs, outputs, {"signature": chosen}, meta.graph, nodes)


def _description(
    kind: str, inputs: Sequence[Port], outputs: Sequence[Port], facts: dict[str, Any], graph: Any, main: Any
) -> Description:
    nodes = list(_nodes(main, None))
    functions = {function.signature.name: function for function in graph.library.function}
    for node in nodes:  # which grows by the body of each function that is called
        for value in node.attributes.values():
            for name in value if isinstance(value, list) else [value]:
                if isinstance(name, str) and name in functions:
                    nodes += _nodes(functions.pop(name).node, name)
    parameters = elements(node.outputs[0] for node in nodes if node.outputs[0].constant)
    computing = [node for node in nodes if node.op not in _SOURCES]
    return Description(kind, inputs, outputs, facts, computing, parameters, records_shapes=False)


def _nodes(nodes: Sequence[Any], within: str | None) -> Iterator[Node]:
    made = {node.name: _output(node) for node in nodes}
    for node in nodes:
        inputs = [
            made[_producer(name)]
            if _producer(name) in made and (":" not in name or name.endswith(":0"))
            else TensorInfo(name, "unknown", None)
            for name in node.input
            if not name.startswith("^")
        ]
        attributes = {
            key: value
            for key, value in graphdef.attributes(node).items()
            if not key.startswith(("_", "config_proto"))
        }
        yield Node(node.name, node.op, inputs, [made[node.name]], attributes, within)


def _output(node: Any) -> TensorInfo:
    """The first output. The attribute `T` is the type of the operands, which a result need not have."""
    given = graphdef.attributes(node)
    stated = next((given[key] for key in ("dtype", "DstT", "out_type", "output_type") if key in given), None)
    tensor = TensorInfo(f"{node.name}:0", stated or "unknown", (given.get("_output_shapes") or [None])[0])
    if node.op not in _SOURCES:
        return tensor
    shape = given["value"].shape if "value" in given else given.get("shape")
    return replace(tensor, shape=shape, constant=node.op != "Placeholder")


def _producer(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]
