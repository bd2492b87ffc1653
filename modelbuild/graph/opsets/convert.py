"""A model in another opset, node by node."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from dataclasses import replace
from typing import Any

import modelbuild.graph.opsets.rules  # noqa: F401  (importing them enters them in the registry)
from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import onnx
from modelbuild.graph import interface, tidy, walk
from modelbuild.graph.names import fresh
from modelbuild.graph.opsets import fold, inference, inline, signature, versions
from modelbuild.graph.opsets.node import Node, Refusal, Tensor
from modelbuild.graph.opsets.writer import Writer

_DEFAULT = ("", "ai.onnx")


def to_opset(model: onnx.ModelProto, version: int) -> onnx.ModelProto:
    """A tidy copy of `model` that computes the same in opset `version`.

    1. A node that only changes its form keeps its name. Those that are added are named `NODE/Op`, and
       have the node's doc_string. Tensors keep their names.
    2. Subgraphs are converted, local functions are inlined, and other domains are left alone.
    3. What cannot be said in that opset raises one BuildError that names every such node.
    """
    source = interface.opset(model)
    newest = min(versions.NEWEST, onnx.defs.onnx_opset_version())
    if source != version and not versions.OLDEST <= version <= newest:
        raise BuildError(f"opset {version} cannot be written. Choose from {versions.OLDEST} to {newest}.")
    if source != version and source > newest:
        raise BuildError(f"the model has opset {source}, and {newest} is the newest that can be converted.")
    result = onnx.ModelProto()
    result.CopyFrom(model)
    inline.inline(result)
    tidy.tidy(result)
    if source != version:
        _Conversion(result, source, version).run()
    used = {node.domain for node in walk.nodes(result)}.difference(_DEFAULT)
    others = [(entry.domain, entry.version) for entry in result.opset_import if entry.domain in used]
    result.ClearField("opset_import")
    result.opset_import.extend(onnx.helper.make_opsetid(*entry) for entry in [("", version), *others])
    if version < source:
        # A runtime that needs the older opset refuses a newer IR version too. `tidy` sets the lowest.
        result.ir_version = 0
    tidy.tidy(result)
    return result


class _Conversion:
    def __init__(self, model: onnx.ModelProto, source: int, target: int) -> None:
        self._model = model
        self._source = source
        self._refused: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._read: set[str] = set()
        for graph in walk.graphs(model.graph):
            self._read.update(value.name for value in graph.output)
            self._read.update(name for node in graph.node for name in node.input)
        dims = [dim for port in interface.inputs(model) for dim in port.shape or () if isinstance(dim, str)]
        self._writer = Writer(target, fresh(model), frozenset(dims))

    def run(self) -> None:
        self._graph(self._model.graph, inference.graph(self._model, self._writer.input_dims), ChainMap())
        if self._refused:
            lines = [f"\n  {op} {listed(names, 5)}: {why}." for (op, why), names in self._refused.items()]
            count = sum(map(len, self._refused.values()))
            raise BuildError(
                f"{count} node{'s' * (count > 1)} cannot go from opset {self._source} to "
                f"{self._writer.target}:{''.join(lines)}\nChoose another opset, or replace such nodes first."
            )

    def _graph(self, graph: onnx.GraphProto, inferred: onnx.GraphProto, outer: ChainMap[str, Tensor]) -> None:
        b = self._writer
        scope = outer.new_child(self._declared(graph, inferred))
        nodes = []
        for node, twin in zip(graph.node, inferred.node, strict=True):
            for subgraph, its_twin in zip(walk.subgraphs(node), walk.subgraphs(twin), strict=True):
                self._graph(subgraph, its_twin, scope)
            if node.domain not in _DEFAULT:
                nodes.append(node)
                continue
            b.begin(node)
            try:
                self._node(node, scope)
            except Refusal as refusal:
                self._refused[node.op_type, str(refusal)].append(f'"{node.name or node.output[0]}"')
            nodes += b.nodes
            graph.initializer.extend(b.constants)
        graph.ClearField("node")
        graph.node.extend(nodes)

    def _declared(self, graph: onnx.GraphProto, inferred: onnx.GraphProto) -> dict[str, Tensor]:
        """The graph's own tensors, with what is known of them before any node is converted."""
        b = self._writer
        types = {each.name: each.type for each in (*inferred.input, *inferred.value_info, *inferred.output)}
        names = [each.name for each in graph.input] + [each.values.name for each in graph.sparse_initializer]
        names += [name for node in graph.node for name in node.output]
        tensors = {name: Tensor(b, name, types.get(name, onnx.TypeProto())) for name in names}
        return tensors | {each.name: replace(b.constant(each), name=each.name) for each in graph.initializer}

    def _node(self, proto: onnx.NodeProto, scope: ChainMap[str, Tensor]) -> None:
        b = self._writer
        if not versions.exists(proto.op_type, self._source):
            raise Refusal(f"opset {self._source} has no such operator")
        if missing := [name for name in proto.input if name and name not in scope]:
            raise Refusal(f'nothing gives its input "{missing[0]}"')
        inputs = [scope[name] if name else None for name in _trimmed(proto.input)]
        outputs = _trimmed(proto.output)
        attributes = {each.name: versions.attribute_value(each) for each in proto.attribute}
        unread = frozenset(index for index, name in enumerate(outputs) if not name or name not in self._read)
        node = Node(proto.op_type, self._source, inputs, attributes, len(outputs), unread)
        node = replace(node, is_original=True, inferred=scope[outputs[0]].shape if outputs[0] else None)
        signature.check_valid(node)
        known = fold.value(node)
        try:
            results = b.convert(node)
        except Refusal:
            if known is None:
                raise
            b.begin(proto)
            results = [b.constant(known)]
        if any(map(node.needs, range(len(results), node.outputs))):
            raise Refusal(f"it does not give {node.outputs} outputs there")
        self._name_results(outputs, results)
        for name, result in zip(outputs, results, strict=False):
            if name and result:
                data = result.data if known is None else known
                kinds = [result.type, scope[name].type] if data is None else [b.constant(data).type]
                scope[name] = Tensor(b, name, max(kinds, key=inference.detail), data)
        for written in b.nodes:
            if proto.doc_string:
                written.doc_string = proto.doc_string
            written.metadata_props.extend(proto.metadata_props)

    def _name_results(self, outputs: list[str], results: list[Tensor]) -> None:
        """Give the results the names of the node's outputs."""
        b = self._writer
        new = {name for node in b.nodes for name in node.output}
        read = {name for node in b.nodes for name in node.input}
        names: dict[str, str] = {}
        for name, result in zip(outputs, results, strict=False):
            if not name and result and result.name not in read:
                names.setdefault(result.name, "")
            elif name and result:
                if result.name not in new or result.name in names:
                    (result,) = b.convert(Node("Identity", b.target, [result]))
                names[result.name] = name
        for node in b.nodes:
            node.input[:] = [names.get(name) or name for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]


def _trimmed(names: Any) -> list[str]:
    """Without the absent ones at the end."""
    names = list(names)
    while names and not names[-1]:
        names.pop()
    return names
