"""One pass over a graph, from inputs to outputs, that offers each node to the rewrites once."""

import math
from collections.abc import Hashable, Iterable, Sequence

import onnx
import onnx_graphsurgeon as gs

from modelbuild.graph import interface, tidy
from modelbuild.graph.edit import Editor
from modelbuild.targets.myriad.legalize import evaluate
from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Rule
from modelbuild.targets.myriad.legalize.tensors import is_static

Applied = dict[Rule, dict[str, None]]
"""For each rewrite, the names of the user's nodes that it replaced, in order."""
COMPARED_BY_VALUE = 16
"""Elements up to which two constants are looked at, to tell whether two nodes are the same."""


def sweep(model: onnx.ModelProto, rules: Sequence[Rule], applied: Applied) -> onnx.ModelProto:
    """The model with `rules` applied, which are added to `applied`."""
    tidy.tidy(model)
    state = Sweep(model, rules, applied)
    graph = state.editor.graph
    graph.outputs = state.named(graph.outputs, state.visit(graph))
    return state.editor.model()


class Sweep:
    """The state of one pass. A node that was kept is never changed again, so no node is visited twice."""

    def __init__(self, model: onnx.ModelProto, rules: Sequence[Rule], applied: Applied) -> None:
        self.editor = Editor(model)
        self.opset = interface.opset(model)
        self.output_names = {value.name for value in model.graph.output}
        self.emitted: set[int] = set()
        self._rules = sorted(rules, key=lambda rule: (bool(rule.ops), not rule.tidies))
        self._applied = applied
        self._stand_ins: dict[str, gs.Tensor] = {}
        self._kept: dict[Hashable, gs.Node] = {}
        self._unnamed: set[str] = set()

    def visit(self, graph: gs.Graph) -> list[gs.Tensor]:
        """Legalise the nodes of `graph`, and return what now stands for its outputs."""
        for node in list(graph.nodes):
            self._reconnect([node])
            outputs = list(node.outputs)
            for output, result in zip(outputs, self.settle(node, Emitter(self, node)), strict=False):
                if output.name and result is not output:
                    self._stand_in(output, result)
        return [self._stand_ins.get(output.name, output) for output in graph.outputs]

    def inline(self, subgraph: gs.Graph) -> list[gs.Tensor]:
        """Move a subgraph's nodes into the graph, and visit them."""
        for node in subgraph.nodes:
            # Two subgraphs may use the same name.
            for output in node.outputs:
                output.name = output.name and self.editor.unique(output.name)
        self.editor.graph.nodes.extend(subgraph.nodes)
        return self.visit(subgraph)

    def settle(self, node: gs.Node, emitter: Emitter) -> list[gs.Tensor]:
        """Keep the node or replace it, and return the tensors that hold its results."""
        if node.domain not in (None, "", "ai.onnx"):
            return list(node.outputs)
        evaluate.infer(node, self.opset)
        signature = _signature(node)
        twin = self._kept.get(signature)
        results = list(twin.outputs) if twin else self._rewritten(node, emitter)
        if results is None:
            self._kept[signature] = node
            if emitter.made(node):
                self._unnamed.update(output.name for output in node.outputs)
            return list(node.outputs)
        node.outputs.clear()
        return results

    def named(self, outputs: Sequence[gs.Tensor], results: Sequence[gs.Tensor]) -> list[gs.Tensor]:
        """The results under the names of the graph's outputs."""
        taken = {tensor.name for tensor in (*self.editor.graph.inputs, *outputs)}
        for output, result in zip(outputs, results, strict=True):
            if result.name != output.name and result.inputs and result.name not in taken:
                result.name = output.name
        named = []
        for output, result in zip(outputs, results, strict=True):
            if result.name != output.name:
                copy = gs.Variable(output.name, result.dtype, result.shape)
                name = self.editor.unique(f"{output.name}/Identity")
                self.editor.graph.nodes.append(gs.Node("Identity", name, inputs=[result], outputs=[copy]))
                result = copy
            named.append(result)
        return named

    def _rewritten(self, node: gs.Node, emitter: Emitter) -> list[gs.Tensor] | None:
        static = _all_static((*node.inputs, *node.outputs))
        for rule in self._rules:
            if (node.op in rule.ops or not rule.ops) and (static or rule.any_shape):
                results = rule.apply(node, emitter)
                if results is not None:
                    # Tidying up after another rewrite is part of that one.
                    if not (rule.tidies and emitter.made(node)):
                        self._applied.setdefault(rule, {})[emitter.name] = None
                    return [results] if isinstance(results, gs.Tensor) else list(results)
        return None

    def _stand_in(self, output: gs.Tensor, result: gs.Tensor) -> None:
        """Let `result` stand for `output`, and bear the user's name for it unless it has one."""
        self._stand_ins[output.name] = result
        if result.name in self._unnamed:
            result.name = output.name

    def _reconnect(self, nodes: Iterable[gs.Node]) -> None:
        for node in nodes:
            for index, tensor in enumerate(node.inputs):
                if tensor.name in self._stand_ins:
                    node.inputs[index] = self._stand_ins[tensor.name]
            for subgraph in node.subgraphs():
                self._reconnect(subgraph.nodes)


def _all_static(tensors: Iterable[gs.Tensor]) -> bool:
    return all(is_static(tensor) and tensor.dtype is not None for tensor in tensors if tensor.name)


def _signature(node: gs.Node) -> Hashable:
    """Equal for two nodes that must give the same results."""
    if node.op == "Constant" or any(isinstance(item, gs.Graph | gs.Tensor) for item in node.attrs.values()):
        return id(node)
    if node.op.startswith(evaluate.RANDOM):
        return id(node)
    outputs = tuple(bool(output.name) for output in node.outputs)
    return node.op, repr(sorted(node.attrs.items())), tuple(map(_identity, node.inputs)), outputs


def _identity(tensor: gs.Tensor) -> Hashable:
    if isinstance(tensor, gs.Constant) and math.prod(tensor.shape) <= COMPARED_BY_VALUE:
        return tensor.values.dtype.str, tensor.values.shape, tensor.values.tobytes()
    return id(tensor) if tensor.name else None
