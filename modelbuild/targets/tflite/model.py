"""Tracing a .tflite file with LiteRT. Only its first subgraph is kept."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from modelbuild.api.errors import BuildError
from modelbuild.api.trace import CONSTANT, INPUT, Grid, Input, Tensor, Trace
from modelbuild.targets.tflite import litert

ACTIVATIONS = ("", "+RELU", "+RELU_N1_TO_1", "+RELU6", "+TANH", "+SIGN_BIT")
"""By their numbers in the schema."""


class TfliteModel:
    """A tensor whose name is empty or shared is called NAME#INDEX."""

    def __init__(self, path: Path) -> None:
        content = litert.read(path)
        self._interpreter = litert.Interpreter(content, keep_all=True)
        from modelbuild.targets.tflite.flatbuffer import Flatbuffer

        file = Flatbuffer(content)
        self._graph = file.graph
        self._ops = [file.kind(operator) + _fused_activation(operator) for operator in file.graph.operators]
        details = {detail["index"]: detail for detail in self._interpreter.details()}
        ports = self._interpreter.inputs
        if len({port.name for port in ports}) < len(ports):
            raise BuildError(f"the inputs of {path.name} share a name, so they cannot be told apart.")
        self.inputs = [
            Input(port, _grid(details[index])) for port, index in zip(ports, self._graph.inputs, strict=True)
        ]

    def trace(self, values: Iterable[np.ndarray]) -> Trace:
        self._interpreter({entry.port.name: value for entry, value in zip(self.inputs, values, strict=True)})
        details = {detail["index"]: detail for detail in self._interpreter.details()}
        uses = Counter(detail["name"] for detail in details.values())
        tensors: dict[int, Tensor] = {}

        def keep(index: int, op: str, operands: list[Tensor]) -> Tensor:
            if index not in tensors:
                detail = details[index]
                name = detail["name"]
                # LiteRT has no dense values for a sparse constant, and no memory for an empty tensor.
                readable = not detail["sparsity_parameters"] and all(detail["shape"])
                tensors[index] = Tensor(
                    name if name and uses[name] == 1 else f"{name}#{index}",
                    op,
                    self._interpreter.tensor(detail) if readable else np.empty(0),
                    operands,
                    operands[0].grid if op == "DEQUANTIZE" else _grid(detail),
                )
            return tensors[index]

        for index in self._graph.inputs:
            keep(index, INPUT, [])
        for op, operator in zip(self._ops, self._graph.operators, strict=True):
            operands = [keep(index, CONSTANT, []) for index in operator.inputs if index >= 0]
            for index in operator.outputs:
                keep(index, op, operands)
        outputs = [keep(index, CONSTANT, []) for index in self._graph.outputs]
        return Trace(list(tensors.values()), outputs)


def _fused_activation(operator: Any) -> str:
    return ACTIVATIONS[getattr(operator.builtinOptions, "fusedActivationFunction", 0)]


def _grid(detail: dict[str, Any]) -> Grid | None:
    parameters = detail["quantization_parameters"]
    if np.dtype(detail["dtype"]).kind not in "iu" or not parameters["scales"].any():
        return None
    like = np.empty([0] * len(detail["shape"]), detail["dtype"])
    return Grid.of(like, parameters["scales"], parameters["zero_points"], parameters["quantized_dimension"])
