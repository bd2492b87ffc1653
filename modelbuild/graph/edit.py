"""Editing a model with onnx-graphsurgeon: open it, add and replace nodes, and get a tidy model back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from modelbuild.api.lazy import gs, np, onnx
from modelbuild.graph import names, shapes, tidy, walk


class Editor:
    """A model's graph, open for edits. Inner tensors carry the types and shapes that can be inferred."""

    def __init__(self, model: onnx.ModelProto) -> None:
        shapes.infer(model)
        self._source = model
        self.graph = gs.import_onnx(model)
        self.unique = names.fresh(model)
        # A node's doc_string names its torch module. onnx-graphsurgeon has no such field.
        modules = {
            node.output[0]: node.doc_string for node in walk.nodes(model) if node.doc_string and node.output
        }
        for node in self._all_nodes() if modules else ():
            node.doc_string = modules.get(node.outputs[0].name, "")

    def nodes(self) -> Iterator[tuple[gs.Node, Builder]]:
        """Each node that is there now, subgraphs included, with a builder that adds nodes beside it."""
        for graph in [self.graph, *self.graph.subgraphs(recursive=True)]:
            for node in list(graph.nodes):
                if node.outputs:
                    yield node, Builder(self, graph, node.name or node.outputs[0].name, _module(node))

    def _all_nodes(self) -> list[gs.Node]:
        graphs = [self.graph, *self.graph.subgraphs(recursive=True)]
        return [node for graph in graphs for node in graph.nodes if node.outputs]

    def builder(self, prefix: str, graph: gs.Graph | None = None) -> Builder:
        return Builder(self, self.graph if graph is None else graph, prefix)

    def model(self) -> onnx.ModelProto:
        """The edited model, tidied."""
        for graph in [self.graph, *self.graph.subgraphs(recursive=True)]:
            graph.nodes = [node for node in graph.nodes if node.outputs]
        model = gs.export_onnx(self.graph, do_type_check=False)
        modules = {node.outputs[0].name: _module(node) for node in self._all_nodes() if _module(node)}
        for proto in walk.nodes(model) if modules else ():
            if proto.output and proto.output[0] in modules:
                proto.doc_string = modules[proto.output[0]]
        model.ir_version = self._source.ir_version
        model.metadata_props.extend(self._source.metadata_props)
        tidy.tidy(model)
        return model


class Builder:
    """Adds nodes named `PREFIX/Op`, so that each can be traced to the node that it stands for."""

    def __init__(self, editor: Editor, graph: gs.Graph, prefix: str, module: str = "") -> None:
        self._module = module
        self._editor = editor
        self._graph = graph
        self._prefix = prefix

    def op(self, op: str, *inputs: Any, **attributes: Any) -> gs.Variable:
        """Add a node with one output. An array among `inputs` becomes a constant; None is an absent one."""
        return self.multi(op, 1, *inputs, **attributes)[0]

    def multi(self, op: str, count: int, *inputs: Any, **attributes: Any) -> list[gs.Variable]:
        """Add a node with `count` outputs."""
        name = self._editor.unique(f"{self._prefix}/{op}")
        outputs = [gs.Variable(self._editor.unique(f"{name}_output_{index}")) for index in range(count)]
        node = gs.Node(op, name, attributes, list(map(self.tensor, inputs)), outputs)
        node.doc_string = self._module
        self._graph.nodes.append(node)
        return outputs

    def tensor(self, value: Any) -> gs.Tensor:
        if value is None:
            return gs.Variable.empty()
        if isinstance(value, gs.Tensor):
            return value
        return gs.Constant(self._editor.unique(f"{self._prefix}/constant"), np.asarray(value, order="C"))

    def replace(self, node: gs.Node, *results: Any) -> None:
        """Let `results` stand for the outputs of `node`, whose names, types and readers are kept."""
        outputs = list(node.outputs)
        node.outputs.clear()
        for output, result in zip(outputs, results, strict=False):
            if not output.name:
                continue
            is_new = isinstance(result, gs.Variable) and result.inputs and result.dtype is None
            if not (is_new and not result.outputs and result.name.startswith(f"{self._prefix}/")):
                result = self.op("Identity", result)
            producer = result.inputs[0]
            producer.outputs[[tensor.name for tensor in producer.outputs].index(result.name)] = output
        node.inputs.clear()


def _module(node: gs.Node) -> str:
    return getattr(node, "doc_string", "")


def constant(tensor: gs.Tensor) -> np.ndarray | None:
    """The value of an initializer or of a Constant node's output; otherwise None."""
    if isinstance(tensor, gs.Constant):
        return tensor.values
    if not tensor.inputs:
        return None
    producer = tensor.inputs[0]
    if producer.op == "Identity":
        return constant(producer.inputs[0])
    if producer.op != "Constant":
        return None
    ((kind, value),) = producer.attrs.items()
    if isinstance(value, gs.Constant):
        return value.values
    return np.array(value, np.float32 if kind.startswith("value_float") else None)
