"""Replacing the calls of a model's local functions by their bodies.

Not `onnx.inliner`: it silently drops the defaults of a function's attributes, and the name of the call.
"""

from __future__ import annotations

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.graph import interface, schemas, walk
from modelbuild.graph.names import fresh

MOST_DEPTH = 50
MOST_NODES = 500_000


def inline(model: onnx.ModelProto) -> None:
    """Inline every local function, in place. Its nodes and tensors are named `CALL/NAME`."""
    if not model.functions:
        return
    _Inliner(model).expand(model.graph)
    for function in model.functions:
        known = {entry.domain for entry in model.opset_import}
        model.opset_import.extend(entry for entry in function.opset_import if entry.domain not in known)
    model.ClearField("functions")


class _Inliner:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._unique = fresh(model)
        self._functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self._opset = interface.opset(model)
        if self._size(model.graph, {}, 0) > MOST_NODES:
            raise BuildError(f"the model's local functions expand to more than {MOST_NODES:,} nodes.")

    def _size(self, graph: onnx.GraphProto, sizes: dict[tuple[str, str, str], int], depth: int) -> int:
        """The number of nodes once inlined. Each function that is called is checked on the way."""
        if depth > MOST_DEPTH:
            raise BuildError(
                f"the model's local functions call themselves, or nest more than {MOST_DEPTH} deep."
            )
        keys = [_key(node) for each in walk.graphs(graph) for node in each.node]
        for key in keys:
            if key in self._functions and key not in sizes:
                body = onnx.GraphProto(node=self._functions[key].node)
                _check_opset(self._functions[key], body, self._opset)
                sizes[key] = 1 + self._size(body, sizes, depth + 1)
        return sum(sizes.get(key, 1) for key in keys)

    def expand(self, graph: onnx.GraphProto) -> None:
        nodes, pending = [], list(graph.node)[::-1]
        while pending:
            node = pending.pop()
            if function := self._functions.get(_key(node)):
                body = self._body(node, function)
                pending += list(body.node)[::-1]
                graph.value_info.extend(body.value_info)
                continue
            for subgraph in walk.subgraphs(node):
                self.expand(subgraph)
            nodes.append(node)
        graph.ClearField("node")
        graph.node.extend(nodes)

    def _body(self, call: onnx.NodeProto, function: onnx.FunctionProto) -> onnx.GraphProto:
        prefix = call.name or function.name
        names = dict.fromkeys(["", *function.input], "") | dict(zip(function.input, call.input, strict=False))
        body = onnx.GraphProto(node=function.node)
        body.value_info.extend(value for value in function.value_info if value.name not in names)
        for formal, actual in zip(function.output, call.output, strict=False):
            if actual and formal in names:
                names[alias := self._unique(f"{prefix}/{formal}")] = actual
                body.node.append(onnx.helper.make_node("Identity", [formal], [alias]))
            elif actual:
                names[formal] = actual

        def renamed(name: str) -> str:
            if name not in names:
                names[name] = self._unique(f"{prefix}/{name}")
            return names[name]

        given = {each.name: each for each in (*function.attribute_proto, *call.attribute)}
        for graph in list(walk.graphs(body)):
            for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
                value.name = renamed(value.name)
            for node in graph.node:
                node.input[:], node.output[:] = (
                    map(renamed, list(node.input)),
                    map(renamed, list(node.output)),
                )
                node.name = self._unique(f"{prefix}/{node.name or node.op_type}")
                node.doc_string = node.doc_string or call.doc_string
                _bind(node, given)
        return body


def _key(node: onnx.NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def _bind(node: onnx.NodeProto, given: dict[str, onnx.AttributeProto]) -> None:
    """Fill in the attributes that refer to the call's. One that the call lacks is dropped."""
    for index, attribute in reversed(list(enumerate(node.attribute))):
        if attribute.ref_attr_name in given:
            name = attribute.name
            attribute.CopyFrom(given[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[index]


def _check_opset(function: onnx.FunctionProto, body: onnx.GraphProto, opset: int) -> None:
    """ONNX lets a function import another opset only if its operators are the same in both."""
    own = next((entry.version for entry in function.opset_import if not entry.domain), opset)
    for op in (node.op_type for graph in walk.graphs(body) for node in graph.node if not node.domain):
        if op in schemas.history() and schemas.next_change(op, own, opset):
            raise BuildError(
                f"the local function {function.name} is in opset {own} and the model in opset {opset}, "
                f"where {op} is another operator. Export the model again."
            )
