"""Editing a model with onnx-graphsurgeon: open it, add and replace nodes, and get a tidy model back."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from modelbuild.api.lazy import gs, np, onnx
from modelbuild.graph import names, shapes, tidy, walk
from modelbuild.graph.builder import Builder


class Editor:
    """A model's graph, open for edits. Inner tensors carry the types and shapes that can be inferred."""

    def __init__(
        self, model: onnx.ModelProto, infer: Callable[[onnx.ModelProto], None] = shapes.infer
    ) -> None:
        infer(model)
        self._source = model
        self.graph = gs.import_onnx(model)
        self.unique = names.fresh(model)
        # A node's doc_string names its torch module. onnx-graphsurgeon has no such field.
        modules = {
            node.output[0]: node.doc_string for node in walk.nodes(model) if node.doc_string and node.output
        }
        for node in self._all_nodes():
            node.doc_string = modules.get(node.outputs[0].name, "")
            # Nor can it export an empty list.
            for name in [name for name, value in node.attrs.items() if isinstance(value, list) and not value]:
                del node.attrs[name]
                if node.op == "Constant":
                    node.attrs["value"] = gs.Constant(
                        "", np.zeros(0, np.int64 if "int" in name else np.float32)
                    )

    def graphs(self) -> list[gs.Graph]:
        return [self.graph, *self.graph.subgraphs(recursive=True)]

    def nodes(self) -> Iterator[tuple[gs.Node, Builder]]:
        """Each node that is there now, subgraphs included, with a builder that adds nodes beside it."""
        for graph in self.graphs():
            for node in list(graph.nodes):
                if node.outputs:
                    yield node, Builder(self.unique, graph, node.name or node.outputs[0].name, _module(node))

    def _all_nodes(self) -> list[gs.Node]:
        return [node for graph in self.graphs() for node in graph.nodes if node.outputs]

    def builder(self, prefix: str, graph: gs.Graph | None = None) -> Builder:
        return Builder(self.unique, self.graph if graph is None else graph, prefix)

    def model(self) -> onnx.ModelProto:
        """The edited model, tidied."""
        for graph in self.graphs():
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
