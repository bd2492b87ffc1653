"""Running a model one node at a time, so that each can be watched, or done another way."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import ChainMap
from collections.abc import Iterable
from typing import Any

from modelbuild.api.lazy import np, onnx
from modelbuild.check.verify.samples import Tensors
from modelbuild.edit.surgery.selection import label
from modelbuild.graph import walk
from modelbuild.graph.run import RunError, Session

OPEN_SESSIONS = 32
"""Equal nodes share a session, but each session holds threads."""


class Interpreter:
    """Hands each node to onnxruntime, and goes into If and Loop itself. The nodes must be sorted.

    Declared shapes play no part, and a tensor is dropped after its last reader.
    """

    tries_both_branches = False
    """Whether the branch that an If does not take is also run, as far as it goes."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._session = functools.lru_cache(OPEN_SESSIONS)(lambda data: Session(onnx.load_from_string(data)))

    def __call__(self, inputs: Tensors) -> dict[str, Any]:
        graph = self._model.graph
        results = self._graph(graph, dict(inputs), ChainMap())
        return {value.name: result for value, result in zip(graph.output, results, strict=True)}

    def observe(self, name: str, value: np.ndarray) -> None:
        """Called with each tensor that a graph is given or computes."""

    def evaluate(self, node: onnx.NodeProto, inputs: list[Any], captured: dict[str, Any]) -> list[Any]:
        """The node's outputs, with None for absent ones. `captured` is what its subgraphs read."""
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            return [onnx.numpy_helper.to_array(node.attribute[0].t)]
        names = ["" if value is None else f"input {index}" for index, value in enumerate(inputs)]
        outputs = [name and f"output {index}" for index, name in enumerate(node.output)]
        feeds = {name: value for name, value in zip(names, inputs, strict=True) if name} | captured
        model = onnx.ModelProto(
            ir_version=self._model.ir_version,
            opset_import=self._model.opset_import,
            functions=self._model.functions,
        )
        model.graph.node.add(
            op_type=node.op_type, domain=node.domain, attribute=node.attribute, input=names, output=outputs
        )
        model.graph.input.extend(itertools.starmap(_declaration, feeds.items()))
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs if name)
        try:
            results = self._session(model.SerializeToString())(feeds)
        except RunError as error:
            given = ", ".join(str(list(value.shape)) for value in inputs if isinstance(value, np.ndarray))
            cause = str(error).rpartition("Status Message: ")[2]
            raise RunError(f'the {node.op_type} "{label(node)}" fails on {given}: {cause}') from None
        return [results.get(name) for name in outputs]

    def _graph(self, graph: onnx.GraphProto, given: dict[str, Any], outer: ChainMap[str, Any]) -> list[Any]:
        scope = outer.new_child({tensor.name: tensor for tensor in graph.initializer})
        self._bind(scope, given.items())
        reads = [walk.reads(node) for node in graph.node]
        last_reader = {name: index for index, names in enumerate(reads) for name in names}
        last_reader |= {value.name: len(reads) for value in graph.output}
        for index, node in enumerate(graph.node):
            inputs = [_value(scope, name) for name in node.input]
            if node.op_type == "If":
                results = self._branch(node, inputs[0], scope)
            elif node.op_type == "Loop":
                results = self._loop(node.attribute[0].g, inputs, scope)
            else:
                captured = reads[index][sum(map(bool, node.input)) :]
                results = self.evaluate(node, inputs, {name: _value(scope, name) for name in captured})
            self._bind(scope, zip(node.output, results, strict=False))
            for name in reads[index]:
                if last_reader[name] == index:
                    scope.maps[0].pop(name, None)
        return [_value(scope, value.name) for value in graph.output]

    def _bind(self, scope: ChainMap[str, Any], values: Iterable[tuple[str, Any]]) -> None:
        for name, value in values:
            scope[name] = value
            if isinstance(value, np.ndarray):
                self.observe(name, value)

    def _branch(self, node: onnx.NodeProto, condition: np.ndarray, scope: ChainMap[str, Any]) -> list[Any]:
        branches = {attribute.name == "then_branch": attribute.g for attribute in node.attribute}
        if self.tries_both_branches:
            with contextlib.suppress(RunError):
                self._graph(branches[not condition.item()], {}, scope)
        return self._graph(branches[condition.item()], {}, scope)

    def _loop(self, body: onnx.GraphProto, inputs: list[Any], scope: ChainMap[str, Any]) -> list[Any]:
        limit, condition, *carried = inputs
        going = np.array(True) if condition is None else condition
        scanned: list[list[np.ndarray]] = [[] for _ in body.output[1 + len(carried) :]]
        for turn in itertools.count() if limit is None else range(limit.item()):
            if not going.item():
                break
            values = [np.array(turn, np.int64), going, *carried]
            given = {port.name: value for port, value in zip(body.input, values, strict=True)}
            going, *results = self._graph(body, given, scope)
            carried = results[: len(carried)]
            for items, result in zip(scanned, results[len(carried) :], strict=True):
                items.append(result)
        return carried + [np.array(items) for items in scanned]


def _value(scope: ChainMap[str, Any], name: str) -> Any:
    if not name:
        return None
    if name not in scope:
        raise RunError(f'nothing gives the tensor "{name}".')
    value = scope[name]
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _declaration(name: str, value: Any) -> onnx.ValueInfoProto:
    helper = onnx.helper
    if isinstance(value, list):
        dtype = value[0].dtype if value else np.dtype(np.float32)
        return helper.make_tensor_sequence_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), None)
