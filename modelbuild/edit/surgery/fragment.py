"""A few nodes in ONNX text syntax, and putting them into a graph."""

from __future__ import annotations

import re
from collections.abc import Sequence

from modelbuild.api.errors import BuildError, closest, listed
from modelbuild.api.lazy import gs, onnx
from modelbuild.edit.surgery.editor import InPlaceEditor
from modelbuild.graph import interface, names, walk
from modelbuild.graph.opsets.convert import to_opset

KEY = ("fragment",)


class Fragment:
    """The text is a model, a graph, or nodes alone. Only a model has an opset, which is converted.

    Nodes alone have as inputs the tensors that none of them gives, and as outputs those that none reads.
    """

    def __init__(self, text: str, host: onnx.ModelProto) -> None:
        self._model = _parse(text, host)
        self.inputs = [port.name for port in interface.inputs(self._model)]
        self.outputs = [port.name for port in interface.outputs(self._model)]
        known = {entry.domain for entry in host.opset_import} | {"", "ai.onnx"}
        host.opset_import.extend(entry for entry in self._model.opset_import if entry.domain not in known)

    def place(
        self, editor: InPlaceEditor, graph: gs.Graph, prefix: str, inputs: Sequence[gs.Tensor]
    ) -> list[gs.Tensor]:
        """Add a copy that reads `inputs`, and return its outputs."""
        copy = gs.import_onnx(self._model)
        given = {id(own): tensor for own, tensor in zip(copy.inputs, inputs, strict=True)}
        graphs = [copy, *copy.subgraphs(recursive=True)]
        for tensor in {id(tensor): tensor for each in graphs for tensor in each.tensors().values()}.values():
            tensor.name = editor.unique(f"{prefix}/{tensor.name}")
            if isinstance(tensor, gs.Variable) and tensor.inputs:
                tensor.dtype = tensor.shape = None
        for node in (node for each in graphs for node in each.nodes):
            node.name = editor.unique(f"{prefix}/{node.name or node.op}")
            node.inputs = [given.get(id(tensor), tensor) for tensor in node.inputs]
        graph.nodes.extend(copy.nodes)
        return [given.get(id(tensor), tensor) for tensor in copy.outputs]


def _parse(text: str, host: onnx.ModelProto) -> onnx.ModelProto:
    code = re.sub(r"^\s*#.*", "", text, flags=re.MULTILINE).strip()
    is_bare = not re.match(r'<|("[^"]*"|[\w.]+)?\s*\(', code)
    try:
        if code.startswith("<"):
            model = onnx.parser.parse_model(code)
        else:
            named = f"fragment {code}" if code.startswith("(") else code
            graph = onnx.parser.parse_graph(f"fragment () => () {{\n{code}\n}}" if is_bare else named)
            model = onnx.helper.make_model(graph, opset_imports=host.opset_import, ir_version=host.ir_version)
    except onnx.parser.ParseError as error:
        detail = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        raise BuildError(f"the fragment is not ONNX text: {' '.join(detail.split())}", KEY) from None
    _complete(model.graph, is_bare)
    for node in walk.nodes(model):
        if not node.domain and not onnx.defs.has(node.op_type) and not model.functions:
            known = (schema.name for schema in onnx.defs.get_all_schemas())
            raise BuildError(f'ONNX has no operator "{node.op_type}". {closest(node.op_type, known)}', KEY)
    try:
        return to_opset(model, interface.opset(host))
    except BuildError as error:
        raise BuildError(str(error), KEY) from None


def _complete(graph: onnx.GraphProto, is_bare: bool) -> None:
    """Find the inputs and outputs of nodes alone. A graph must have declared its own."""
    own = names.defined(graph)
    read = dict.fromkeys(name for node in graph.node for name in walk.reads(node))
    free = [name for name in (*read, *(value.name for value in graph.output)) if name not in own]
    if is_bare:
        made = (name for node in graph.node for name in node.output if name)
        graph.input.extend(onnx.ValueInfoProto(name=name) for name in free)
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in made if name not in read)
    elif free:
        raise BuildError(f"nothing in the fragment gives {listed(free)}. List it among the inputs.", KEY)
    if not graph.output:
        raise BuildError("the fragment has no output.", KEY)
