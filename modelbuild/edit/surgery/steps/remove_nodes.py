"""The step `remove_nodes`."""

from __future__ import annotations

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import gs, onnx
from modelbuild.api.options import Options
from modelbuild.edit.surgery import declarations
from modelbuild.edit.surgery.editor import InPlaceEditor, rewire
from modelbuild.edit.surgery.operation import Context, Edit, Operation
from modelbuild.edit.surgery.selection import Nodes, label
from modelbuild.graph import tidy, walk
from modelbuild.graph.edit import constant


class RemoveNodes(Options, Operation):
    """Bypasses nodes: what read a node's output reads its first input that is not a constant."""

    nodes: Nodes
    """The nodes. The model's outputs keep their names."""

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        selected = self.nodes.find(model)
        tidy.tidy(model)
        used = {name for node in walk.nodes(model) for name in node.input}
        used.update(value.name for graph in walk.graphs(model.graph) for value in graph.output)
        editor = InPlaceEditor(model)
        doomed = {id(node): (node, _passed(node, used)) for node, _ in editor.nodes() if selected.has(node)}
        stand_in: dict[int, gs.Tensor] = {}
        for node, source in doomed.values():
            stand_in[id(node.outputs[0])] = stand_in.get(id(source), source)
        for graph in editor.graphs():
            graph.nodes = [node for node in graph.nodes if id(node) not in doomed]
        stand_in = _keep_output_names(editor, stand_in)
        for node, _ in editor.nodes():
            if any(id(tensor) in stand_in for tensor in node.inputs):
                rewire(node, [stand_in.get(id(tensor), tensor) for tensor in node.inputs])
        declarations.refresh(editor.model(), context.original)
        return Edit(model)


def _passed(node: gs.Node, used: set[str]) -> gs.Tensor:
    """The input that takes the place of the node's output."""
    inputs = [tensor for tensor in node.inputs if tensor.name]
    where = f'the {node.op} "{label(node)}" cannot be bypassed'
    if not inputs:
        raise BuildError(f"{where}: it has no input.", ("nodes",))
    for tensor in node.outputs[1:]:
        if tensor.name and tensor.name in used:
            raise BuildError(f'{where}: its output "{tensor.name}" is used too. Use `replace`.', ("nodes",))
    varying = (x for x in inputs if not isinstance(x, gs.Constant) and constant(x) is None)
    return next(varying, inputs[0])


def _keep_output_names(editor: InPlaceEditor, stand_in: dict[int, gs.Tensor]) -> dict[int, gs.Tensor]:
    """Let the node before give each bypassed output of a graph. Returns what readers must read now."""
    taken_over: dict[int, gs.Tensor] = {}
    for graph in editor.graphs():
        ports = {id(tensor) for tensor in graph.outputs}
        inner = {
            id(tensor): node for node in graph.nodes for tensor in node.outputs if id(tensor) not in ports
        }
        for output in [tensor for tensor in graph.outputs if id(tensor) in stand_in]:
            source = stand_in[id(output)]
            if producer := inner.pop(id(source), None):
                producer.outputs = [output if each is source else each for each in producer.outputs]
                taken_over[id(source)] = output
            else:
                # An input, or another output, has a name of its own to keep.
                editor.hand_over(graph, source, output, is_new=False)
    return {key: taken_over.get(id(tensor), tensor) for key, tensor in stand_in.items()} | taken_over
