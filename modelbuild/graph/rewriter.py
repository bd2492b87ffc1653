"""The rewrite engine: one pass from inputs to outputs, which offers each node to each rewrite once."""

from __future__ import annotations

import math
from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from modelbuild.api.lazy import gs, onnx
from modelbuild.graph import evaluate, interface, names, schemas, shapes, tidy, walk
from modelbuild.graph.builder import Builder
from modelbuild.graph.edit import Editor
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor, extended

DIALECT = 12
"""The opset in which rules write their new nodes. A later operator is written as it first appeared."""
COMPARED_BY_VALUE = 16
"""Elements up to which two constants are compared, to tell whether two nodes are the same."""

Results = Tensor | Sequence[Tensor] | None
"""What stands for a node's outputs. None, like raising CannotRewrite, leaves the node as it is."""
Rule = Callable[[Node, "Rewriter"], Results]


@dataclass(frozen=True, eq=False)
class Rewrite:
    """The manifest shows its function's name and the first line of its docstring."""

    apply: Rule
    forms: frozenset[str]
    early: bool
    any_shape: bool
    cleanup: bool

    @property
    def name(self) -> str:
        return self.apply.__name__

    @property
    def summary(self) -> str:
        return (self.apply.__doc__ or "").partition("\n")[0]


def rewrite(
    *forms: str, early: bool = False, any_shape: bool = False, cleanup: bool = False
) -> Callable[[Rule], Rewrite]:
    """Declare a rewrite of these operators ("Abs") or forms ("Conv:3d"), or of every node if none is named.

    early:     it also runs before the model is converted to an older opset.
    any_shape: it is also offered nodes whose shapes are dynamic or unknown.
    cleanup:   it changes no arithmetic, so it is not reported. It is tried before the others.
    """
    return lambda apply: Rewrite(apply, frozenset(forms), early, any_shape, cleanup)


def declared_in(*modules: object) -> list[Rewrite]:
    return [item for module in modules for item in vars(module).values() if isinstance(item, Rewrite)]


class Rewriter(Builder):
    """The state of one pass, and the builder that rules are given.

    Each new node is converted to `opset` by `convert` and offered to the rewrites as it is added, and its
    outputs come back with their shapes. So a rule may add operators that need rewriting themselves.
    `exact` keeps every tensor's name, and merges no equal nodes.
    """

    def __init__(
        self,
        model: onnx.ModelProto,
        opset: int,
        convert: Rule,
        rewrites: Sequence[Rewrite] = (),
        lacks: Collection[str] = (),
        exact: bool = False,
    ) -> None:
        tidy.tidy(model)
        self._editor = Editor(model, shapes.infer_again)
        super().__init__(self._editor.unique, self._editor.graph, "")
        self.opset, self.lacks, self.input_dims = opset, lacks, shapes.input_dims(model)
        self.origin: Node
        """The model's own node that is being rewritten."""
        self.applied: dict[Rewrite, dict[str, None]] = defaultdict(dict)
        """For each rewrite, the names of the model's nodes that it replaced, in order."""
        self.unconverted: dict[tuple[str, str], list[str]] = defaultdict(list)
        """The names of the nodes that cannot be written in `opset`, by operator and reason."""
        self._convert, self._exact = convert, exact
        ordered = sorted(rewrites, key=lambda each: (bool(each.forms), not each.cleanup, each.name))
        self._rewrites = [(each, {form.partition(":")[0] for form in each.forms}) for each in ordered]
        self._kept: ChainMap[Hashable, Node] = ChainMap()
        self._unnamed: set[str] = set()
        self._doubts_shapes = False
        self._tensor_names = Counter(x for graph in walk.graphs(model.graph) for x in names.defined(graph))
        self._node_names = Counter(node.name for node in walk.nodes(model))
        self._containers = {
            value.name: value.type
            for value in _declarations(model)
            if value.type.WhichOneof("value") not in (None, "tensor_type")
        }
        for graph in self._editor.graphs():
            self._adopt(graph, interface.opset(model))

    def run(self) -> onnx.ModelProto:
        """The rewritten model, tidied."""
        self._visit(self.graph)
        model = self._editor.model()
        for value in _declarations(model):
            if value.name in self._containers:
                value.type.CopyFrom(self._containers[value.name])
        return model

    def multi(self, op: str, count: int, *inputs: Any, **attributes: Any) -> list[Tensor]:
        return self.add(op, max(DIALECT, schemas.history()[op][0]), inputs, attributes, count)

    def like(self, node: Node, *inputs: Any, **changes: Any) -> Tensor:
        """The operator of `node` on other inputs, with these attributes changed."""
        return self.add(node.op, node.opset, inputs, node.attrs | changes)[0]

    def add(
        self, op: str, opset: int, inputs: Sequence[Any], attributes: Mapping[str, Any], count: int = 1
    ) -> list[Tensor]:
        """Add a node that is written in `opset`."""
        return self._settle(extended(self.node(op, inputs, attributes, count), opset=opset))

    def keep(self, node: Node, inputs: Any = None, outputs: Any = None, **changes: Any) -> list[Tensor]:
        """For an opset rule: `node`, with these changes, on the other side of the version that it crosses."""
        inputs = node.inputs if inputs is None else inputs
        new = self.node(node.op, inputs, node.attrs | changes, outputs or len(node.outputs))
        new.opset, new.first = schemas.past_change(node.op, node.opset, self.opset), node.first or node
        for output, old in zip(new.outputs, node.outputs, strict=False):
            output.name = old.name and output.name
        new.name, node.name = node.name, new.name
        return self._settle(new)

    def inline(self, subgraph: gs.Graph, inputs: Sequence[Tensor] = ()) -> list[Tensor]:
        """Add a copy of a subgraph's nodes, on these inputs, and return its outputs."""
        origin, scope = self.origin, {id(x): y for x, y in zip(subgraph.inputs, inputs, strict=True)}
        copy = self._copy(subgraph, scope)
        self.graph.nodes.extend(copy.nodes)
        results = self._rewrite_nodes(copy)
        self._begin(origin)
        return results

    def _copy(self, graph: gs.Graph, scope: dict[int, Tensor]) -> gs.Graph:
        """The first copy keeps each name that no other graph uses. Others are named `NAME/copy`."""

        def named(name: str, uses: Counter[str]) -> str:
            return name if not name or uses.pop(name, 0) == 1 else self.unique(f"{name}/copy")

        def define(old: Tensor) -> Tensor:
            if id(old) not in scope:
                new = scope[id(old)] = self.variable(named(old.name, self._tensor_names))
                extended(
                    new,
                    dtype=old.dtype,
                    shape=old.shape,
                    container=old.container,
                    is_returned=old.is_returned,
                )
            return scope[id(old)]

        def read(old: Tensor) -> Tensor:
            if id(old) not in scope and old.is_constant and id(old) not in self._outer_constants:
                scope[id(old)] = extended(old.copy(), builder=self, name=named(old.name, self._tensor_names))  # type: ignore[attr-defined]
            return scope.get(id(old), old)

        inputs, nodes = list(map(define, graph.inputs)), []
        for node in graph.nodes:
            attrs = {k: self._copy(v, scope) if isinstance(v, gs.Graph) else v for k, v in node.attrs.items()}
            name, operands = named(node.name, self._node_names), list(map(read, node.inputs))
            new = gs.Node(node.op, name, attrs, operands, list(map(define, node.outputs)), node.domain)
            nodes.append(extended(new, opset=node.opset, doc_string=node.doc_string))
        return gs.Graph(nodes, inputs, list(map(read, graph.outputs)), graph.name)

    def _adopt(self, graph: gs.Graph, opset: int) -> None:
        for node in graph.nodes:
            extended(node, opset=opset)
        operands = (tensor for node in graph.nodes for tensor in (*node.inputs, *node.outputs))
        for tensor in (*graph.inputs, *graph.outputs, *operands):
            extended(tensor, builder=self)
            if tensor.name in self._containers:
                extended(tensor, container=self._containers[tensor.name], dtype=None, shape=None)
        for tensor in graph.outputs:
            extended(tensor, is_returned=True, is_output=tensor.is_output or graph is self.graph)
        if graph is self.graph:
            self._outer_constants = {id(x): x for x in graph.tensors().values() if isinstance(x, gs.Constant)}

    def _begin(self, node: Node) -> None:
        self.origin, self.module = node, node.doc_string
        self.prefix = node.name or next(filter(None, node.outputs), node).name

    def _visit(self, graph: gs.Graph) -> None:
        """Rewrite the nodes of the main graph or of a subgraph. Its outputs keep their names."""
        outer = self.graph, self._kept, self._unnamed
        self.graph, self._kept, self._unnamed = graph, self._kept.new_child(), set()
        outputs, results = list(graph.outputs), self._rewrite_nodes(graph)
        taken = {tensor.name for tensor in (*graph.inputs, *outputs)}
        for output, result in zip(outputs, results, strict=True):
            if result.inputs and result.name not in taken and graph is self._editor.graph:
                result.name = output.name
        graph.outputs = list(map(self._renamed, results, outputs))
        self.graph, self._kept, self._unnamed = outer

    def _rewrite_nodes(self, graph: gs.Graph) -> list[Tensor]:
        for node in list(graph.nodes):
            for index, tensor in enumerate(node.inputs):
                if tensor.replacement:
                    node.inputs[index] = tensor.replacement
            self._begin(node)
            outputs, label = list(node.outputs), f'"{self.prefix}"'
            for output in outputs if self._doubts_shapes else ():
                output.shape = output.shape and [None] * len(output.shape)
            try:
                results = self._settle(node)
            except CannotRewrite as reason:
                self.unconverted[node.op, str(reason)].append(label)
                continue
            for output, result in zip(outputs, results, strict=False):
                if output and result is not output:
                    self._replace(output, result)
        return [output.replacement or output for output in graph.outputs]

    def _replace(self, output: Tensor, result: Tensor) -> None:
        """Let `result` stand for `output`, under the model's name for it unless it has one."""
        if result.is_static and output.is_static and [*result.shape] != [*output.shape]:
            # Before opset 22, ONNX infers one window too many for some rounded-up pools.
            self._doubts_shapes = True
        if result.name in self._unnamed:
            result.name = output.name
        elif self._exact:
            result = self._renamed(result, output)
        if not result.is_constant:
            evaluate.refine(result, output.dtype, output.shape)
        output.replacement = result

    def _renamed(self, result: Tensor, output: Tensor) -> Tensor:
        if result.name == output.name:
            return result
        copy = extended(self.variable(output.name), dtype=result.dtype, shape=result.shape)
        copy.known = result.value if result.is_small else None
        node = gs.Node("Identity", self.unique(f"{output.name}/Identity"), inputs=[result], outputs=[copy])
        self.graph.nodes.append(extended(node, opset=self.opset))
        return copy

    def _settle(self, node: Node) -> list[Tensor]:
        """Keep the node or replace it, and return the tensors that hold its results."""
        results = self._results(node) if node.domain in (None, "", "ai.onnx") else None
        if results is not None:
            node.outputs.clear()
            return [results] if isinstance(results, Tensor) else list(results)
        if node.is_new:
            self._unnamed.update(output.name for output in node.outputs if output)
        origin = self.origin
        for subgraph in node.subgraphs():
            self._visit(subgraph)
            self._begin(origin)
        return list(node.outputs)

    def _results(self, node: Node) -> Results:
        if (results := self._convert(node, self)) is not None:
            return results
        evaluate.infer(node)
        signature = id(node) if self._exact else _signature(node)
        if twin := self._kept.get(signature):
            return twin.outputs
        is_static = all(x.is_static and x.dtype is not None for x in (*node.inputs, *node.outputs) if x)
        for each, ops in self._rewrites:
            if (node.op in ops or not ops) and (is_static or each.any_shape):
                try:
                    results = each.apply(node, self)
                except CannotRewrite:
                    continue
                if results is not None:
                    # Cleaning up after another rewrite is part of that one.
                    if not (each.cleanup and node.is_new):
                        self.applied[each][self.prefix] = None
                    return results
        self._kept[signature] = node
        return None


def _declarations(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    return [x for graph in walk.graphs(model.graph) for x in (*graph.input, *graph.value_info, *graph.output)]


def _signature(node: Node) -> Hashable:
    """Equal for two nodes that must give the same results."""
    is_opaque = any(isinstance(item, gs.Graph | gs.Tensor) for item in node.attrs.values())
    if is_opaque or node.op.startswith(("Constant", *evaluate.RANDOM)):
        return id(node)
    return node.op, repr(sorted(node.attrs.items())), *map(_identity, node.inputs), *map(bool, node.outputs)


def _identity(tensor: Tensor) -> Hashable:
    if tensor.is_constant and math.prod(tensor.shape) <= COMPARED_BY_VALUE:
        return tensor.value.dtype.str, tensor.value.shape, tensor.value.tobytes()
    return str(id(tensor)) if tensor else None
