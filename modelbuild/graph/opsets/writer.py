"""Writing nodes in the target opset, whatever opset they are given in.

Not `graph.edit.Builder`, though it names nodes alike: a rule's nodes pass through further rules, which
need the type, shape and value of each new tensor at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from modelbuild.api.lazy import np, onnx
from modelbuild.graph.names import Unique
from modelbuild.graph.opsets import definition, fold, registry, signature, versions
from modelbuild.graph.opsets.node import Node, Refusal, Tensor

DIALECT = 11
"""The opset in which rules write their new nodes. A later operator is written as it first appeared."""


class Writer:
    """Collects the nodes and constants that stand for one node of the model, which `begin` names.

    Among inputs, an array becomes a constant, a list an int64 constant, and a bare number a constant
    of the type of the last tensor. A new node whose value is known becomes a constant too, so one
    formula serves fixed and dynamic shapes.
    """

    def __init__(self, target: int, unique: Unique, input_dims: frozenset[str]) -> None:
        self.target = target
        self.input_dims = input_dims
        """The names of the dynamic dimensions of the model's inputs."""
        self._unique = unique
        self.begin(onnx.NodeProto())

    def begin(self, origin: onnx.NodeProto) -> None:
        self._name: str | None = origin.name
        self._prefix = origin.name or next(filter(None, origin.output), origin.op_type)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def op(self, op: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node with one output, written in `DIALECT`. An attribute that is None is left out."""
        return self.add(op, max(DIALECT, versions.history()[op][0]), inputs, attributes)[0]

    def add(
        self, op: str, opset: int, inputs: Sequence[Any], attributes: dict[str, Any], outputs: int = 1
    ) -> list[Tensor]:
        node = Node(op, opset, self._tensors(inputs), _given(attributes), outputs)
        known = fold.value(node)
        return self.convert(node) if known is None else [self.constant(known)]

    def keep(self, node: Node, inputs: Sequence[Any] | None = None, **changes: Any) -> list[Tensor]:
        """Write `node` on the other side of the version that it is crossing, with these changes."""
        version = versions.next_change(node.op, node.opset, self.target)
        opset = self.target if version is None else version - (self.target < node.opset)
        tensors = node.inputs if inputs is None else self._tensors(inputs)
        attributes = _given(node.attributes | changes)
        return self.convert(replace(node, opset=opset, inputs=tensors, attributes=attributes))

    def constant(self, value: Any, dtype: Any = None) -> Tensor:
        if isinstance(value, onnx.TensorProto):
            return Tensor(self, "", onnx.helper.make_tensor_type_proto(value.data_type, value.dims), value)
        array = np.asarray(value, dtype)
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        return Tensor(self, "", onnx.helper.make_tensor_type_proto(kind, array.shape), array)

    def cast(self, tensor: Tensor, dtype: Any) -> Tensor:
        to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return tensor if tensor.type.tensor_type.elem_type == to else self.op("Cast", tensor, to=to)

    def dims(self, tensor: Tensor, *axes: int) -> Tensor:
        """The sizes along `axes`, as a vector."""
        sizes = [tensor.fixed(axis) for axis in axes]
        if None in sizes:
            return self.op("Gather", self.op("Shape", tensor), list(axes))
        return self.constant(sizes, np.int64)

    def dim(self, tensor: Tensor, axis: int) -> Tensor:
        """The size along `axis`, as a scalar."""
        return self.op("Squeeze", self.dims(tensor, axis), axes=[0])

    def convert(self, node: Node) -> list[Tensor]:
        """Take `node` across each change of its operator that lies before the target, and write it."""
        version = versions.next_change(node.op, node.opset, self.target)
        if version is None:
            return self._write(replace(node, opset=self.target))
        upwards = self.target > node.opset
        if rule := (registry.UP if upwards else registry.DOWN).get((node.op, version)):
            return _listed(rule(node, self))
        if not upwards and not versions.exists(node.op, version - 1):
            return definition.expand(node, self, f"the operator first appears in opset {version}")
        if not versions.is_equal(node.op, version, upwards):
            return definition.expand(node, self, f"no rule is known for what opset {version} changed in it")
        other = versions.defaults(node.op, version if upwards else version - 1)
        added = [name for name in node.attributes if name not in other]
        for name in added:
            if node[name] != versions.defaults(node.op, node.opset).get(name):
                return definition.expand(node, self, f"{name}={node[name]} needs opset {version}")
        return self.keep(node, **dict.fromkeys(added))

    def _write(self, node: Node) -> list[Tensor]:
        signature.check_counts(node)
        if problem := signature.type_problem(node):
            if node.op not in registry.RETYPE:
                raise Refusal(problem)
            return _listed(registry.RETYPE[node.op](node, self))
        name = self._unique(f"{self._prefix}/{node.op}")
        outputs = [self._unique(f"{name}_output_{index}") for index in range(node.outputs)]
        proto = self.proto(node, [self.name(each) if each else "" for each in node.inputs], outputs)
        if node.is_original and self._name is not None:
            name, self._name = self._name, None
        if name:
            proto.name = name
        types = signature.output_types(node, proto)
        self.nodes.append(proto)
        return [Tensor(self, output, types.get(output, onnx.TypeProto())) for output in outputs]

    def proto(self, node: Node, inputs: list[str], outputs: list[str]) -> onnx.NodeProto:
        proto = onnx.NodeProto(op_type=node.op, input=inputs, output=outputs)
        declared = node.schema.attributes
        for name, value in node.attributes.items():
            if name not in declared:
                raise Refusal(f"it has no attribute {name} there")
            kind: Any = declared[name].type
            proto.attribute.append(onnx.helper.make_attribute(name, value, attr_type=kind.value))
        return proto

    def name(self, tensor: Tensor) -> str:
        """The name of `tensor`. A new constant gets one, and becomes an initializer."""
        if not tensor.name:
            tensor.name = self._unique(f"{self._prefix}/constant")
            self.constants.append(onnx.numpy_helper.from_array(tensor.required("value"), tensor.name))
        return tensor.name

    def _tensors(self, inputs: Sequence[Any]) -> list[Any]:
        def tensor(value: Any) -> Tensor | None:
            if value is None or isinstance(value, Tensor):
                return value
            if type(value) in (int, float):
                return self.constant(value, [each for each in inputs if isinstance(each, Tensor)][-1].dtype)
            return self.constant(value, np.int64 if isinstance(value, list) else None)

        tensors = list(map(tensor, inputs))
        while tensors and tensors[-1] is None:
            tensors.pop()
        return tensors


def _given(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _listed(results: registry.Results) -> list[Tensor]:
    return [results] if isinstance(results, Tensor) else list(results)
