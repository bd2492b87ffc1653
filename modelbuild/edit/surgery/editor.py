"""onnx-graphsurgeon for a model that is edited in place, so that its weights are never copied."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from modelbuild.api.errors import BuildError, Key
from modelbuild.api.lazy import gs, onnx
from modelbuild.graph import tidy, walk
from modelbuild.graph.edit import Editor

BORROWED = "borrowed weights "
"""How the doc_string of a stub begins. The index of the initializer that it stands for follows."""


class InPlaceEditor(Editor):
    """The graph has stubs for the large initializers, which load their values only if they are read."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._whole = model
        self._weights: list[onnx.TensorProto] = []
        super().__init__(walk.without_weights(model, self._lend))
        stubs = {tensor.name: tensor for tensor in self._source.graph.initializer}
        tensors = self.tensors()
        for weights in self._weights:
            if isinstance(tensors.get(weights.name), gs.Constant):
                tensors[weights.name].values = _lazy(stubs[weights.name], weights)

    def _lend(self, weights: onnx.TensorProto, stub: onnx.TensorProto) -> None:
        stub.doc_string = f"{BORROWED}{len(self._weights)}"
        self._weights.append(weights)

    def tensors(self) -> dict[str, gs.Tensor]:
        """Every tensor by its name, subgraphs included."""
        return {name: tensor for graph in self.graphs()[::-1] for name, tensor in graph.tensors().items()}

    def find(self, names: list[str], key: Key) -> list[gs.Tensor]:
        """The tensors with these names, which the model is known to have."""
        tensors = self.tensors()
        for name in names:
            if name not in tensors:
                raise BuildError(f'no node reads the constant "{name}", so it is not part of the graph.', key)
        return [tensors[name] for name in names]

    def owner(self, tensor: gs.Tensor) -> gs.Graph:
        """The graph that computes or is given `tensor`. A constant can be read anywhere from the main one."""
        for graph in self.graphs():
            if any(each is tensor for each in (*graph.inputs, *(y for x in graph.nodes for y in x.outputs))):
                return graph
        return self.graph

    def detach(self, tensor: gs.Variable) -> gs.Variable:
        """Let the node that gives `tensor` give a new one, which is returned. Readers keep the old."""
        producer = tensor.inputs[0]
        fresh = gs.Variable(self.unique(f"{tensor.name}/original"), tensor.dtype)
        producer.outputs = [fresh if each is tensor else each for each in producer.outputs]
        return fresh

    def hand_over(self, graph: gs.Graph, result: gs.Tensor, tensor: gs.Variable, is_new: bool) -> None:
        """Let `tensor`, which nothing gives, be `result`. If that is new and unread, it needs no Identity."""
        if is_new and result.inputs and not result.outputs:
            producer = result.inputs[0]
            producer.outputs = [tensor if each is result else each for each in producer.outputs]
        else:
            graph.nodes.append(
                gs.Node("Identity", self.unique(f"{tensor.name}/Identity"), {}, [result], [tensor])
            )

    def model(self) -> onnx.ModelProto:
        """The model that was opened, with the edits written into it."""
        edited, whole = super().model(), self._whole
        self._return_weights(edited)
        for field in ("node", "input", "output", "value_info", "sparse_initializer"):
            whole.graph.ClearField(field)
            getattr(whole.graph, field).extend(getattr(edited.graph, field))
        for field in ("opset_import", "functions"):
            whole.ClearField(field)
            getattr(whole, field).extend(getattr(edited, field))
        tidy.tidy(whole)
        return whole

    def _return_weights(self, edited: onnx.ModelProto) -> None:
        """Give the whole model the edited one's initializers. Those that were lent stay where they are."""
        kept: dict[str, str] = {}
        for index in reversed(range(len(edited.graph.initializer))):
            stub = edited.graph.initializer[index]
            if (weights := self._lender(stub)) is not None and weights.name not in kept:
                kept[weights.name] = stub.name
                del edited.graph.initializer[index]
        for stub in walk.tensors(edited):
            if (weights := self._lender(stub)) is not None:
                name = stub.name
                stub.CopyFrom(weights)
                stub.name = name
        initializers = self._whole.graph.initializer
        for index in reversed(range(len(initializers))):
            if initializers[index].name in kept:
                initializers[index].name = kept[initializers[index].name]
            else:
                del initializers[index]
        initializers.extend(edited.graph.initializer)

    def _lender(self, tensor: onnx.TensorProto) -> onnx.TensorProto | None:
        is_stub = tensor.doc_string.startswith(BORROWED)
        return self._weights[int(tensor.doc_string.removeprefix(BORROWED))] if is_stub else None


def rewire(node: gs.Node, inputs: Iterable[gs.Tensor]) -> None:
    """Give `node` other inputs. The old ones still list it as a reader.

    To take it off their lists is a search, which is quadratic for a constant that all nodes share.
    """
    inputs = list(inputs)
    list.clear(node.inputs)
    node.inputs.extend(inputs)


def _lazy(stub: onnx.TensorProto, weights: onnx.TensorProto) -> Any:
    """Values that are exported as `stub`, and read from `weights`."""
    from onnx_graphsurgeon.ir.tensor import LazyValues

    values = LazyValues(stub)
    values.load = LazyValues(weights).load
    return values
