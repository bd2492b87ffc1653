"""One layer of an IR, as the rule that translates it sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from modelbuild.api.lazy import np
from modelbuild.graph import evaluate
from modelbuild.graph.builder import Builder
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor, extended

OPSET = 17


class Layer:
    """`inputs` are ONNX tensors. Attributes are looked up by index, as OpenVINO spells them."""

    def __init__(self, node: Any, inputs: list[Tensor]) -> None:
        self.node = node
        self.inputs = inputs
        self.type: str = node.get_type_name()

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return self.node.get_attributes()

    @property
    def version(self) -> int:
        return int(self.node.get_type_info().version_id.removeprefix("opset"))

    def __getitem__(self, name: str) -> Any:
        return self.attributes.get(name)

    def input(self, index: int) -> Tensor | None:
        """An optional input."""
        return self.inputs[index] if index < len(self.inputs) else None

    def integers(self, index: int, what: str) -> list[int]:
        return [int(value) for value in self.inputs[index].required(what).ravel()]

    def axes(self, index: int) -> list[int]:
        """A constant input that lists axes of the first, counted from the front."""
        return [axis % self.inputs[0].rank for axis in self.integers(index, "axes")]

    def number(self, index: int, what: str) -> float:
        return float(self.inputs[index].required(what).item())

    def require(self, **values: Any) -> None:
        """Refuse the layer if it has one of these attributes with another value."""
        for name, value in values.items():
            if self.attributes.get(name, value) != value:
                raise CannotRewrite(f"its `{name}` is {self[name]}")


class Emitter(Builder):
    """A builder whose results have their types and shapes, and are constants if their operands all are."""

    def multi(self, op: str, count: int, *inputs: Any, **attributes: Any) -> list[Tensor]:
        node: Node = extended(self.node(op, inputs, attributes, count), opset=OPSET)
        if not all(x.is_constant for x in node.inputs if x):
            evaluate.infer(node)
            return list(node.outputs)
        values = evaluate.run(node.proto(), {x.name: x.value for x in node.inputs if x}, OPSET)
        return [self.tensor(value) for value in values.values()]

    def int64(self, x: Tensor) -> Tensor:
        return self.cast(x, np.int64)

    def vector(self, x: Tensor) -> Tensor:
        """Sizes or indices, as ONNX takes them."""
        return self.int64(x if x.rank == 1 else self.reshape(x, [-1]))

    def unsqueeze(self, x: Tensor, *axes: int) -> Tensor:
        return self.op("Unsqueeze", x, [*axes]) if axes else x

    def squeeze(self, x: Tensor, *axes: int) -> Tensor:
        return self.op("Squeeze", x, [*axes]) if axes else x


Rule = Callable[[Layer, Emitter], Tensor | Sequence[Tensor]]
"""Gives the layer's outputs, or the first few. It raises CannotRewrite for a form that ONNX cannot hold."""
RULES: dict[str, Rule] = {}


def translates(*types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(types, rule))
        return rule

    return register


def choose(layer: Layer, attribute: str, choices: Mapping[str, Any]) -> Any:
    """What ONNX calls the value of one of the layer's attributes."""
    if (value := str(layer[attribute]).lower()) not in choices:
        raise CannotRewrite(f"its `{attribute}` is {value}")
    return choices[value]
