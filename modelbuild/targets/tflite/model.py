"""A .tflite file, run by LiteRT. A trace keeps only its first subgraph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from modelbuild.api.description import Description
from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.model import Model, Tensors
from modelbuild.api.port import Port
from modelbuild.api.trace import CONSTANT, INPUT, Grid, Tensor, Trace
from modelbuild.targets.tflite import describe, litert

ACTIVATIONS = ("", "+RELU", "+RELU_N1_TO_1", "+RELU6", "+TANH", "+SIGN_BIT")
"""By their numbers in the schema."""


class TfliteModel(Model):
    """In a trace, a tensor whose name is empty or shared is called NAME#INDEX."""

    suffixes = (".tflite",)
    runtime = "LiteRT"

    def describe(self) -> Description:
        return describe.describe(self.path)

    @cached_property
    def inputs(self) -> Sequence[Port]:
        ports = self._interpreter.inputs
        if len({port.name for port in ports}) < len(ports):
            raise BuildError(f"the inputs of {self.path.name} share a name, so they cannot be told apart.")
        return ports

    @cached_property
    def outputs(self) -> Sequence[Port]:
        return self._interpreter.outputs

    @cached_property
    def grids(self) -> Mapping[str, Grid]:
        return {
            detail["name"]: grid for detail in self._interpreter.port_details() if (grid := _grid(detail))
        }

    def run(self, inputs: Tensors) -> Tensors:
        return self._interpreter(inputs)

    @cached_property
    def _interpreter(self) -> litert.Interpreter:
        return litert.Interpreter(self.path)

    def trace(self, inputs: Tensors) -> Trace:
        from modelbuild.targets.tflite.flatbuffer import Flatbuffer

        content = litert.read(self.path)
        file, interpreter = Flatbuffer(content), litert.Interpreter(content, keep_all=True)
        interpreter(inputs)
        details = {detail["index"]: detail for detail in interpreter.details()}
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
                    interpreter.tensor(detail) if readable else np.empty(0),
                    operands,
                    operands[0].grid if op == "DEQUANTIZE" else _grid(detail),
                )
            return tensors[index]

        for index in file.graph.inputs:
            keep(index, INPUT, [])
        for operator in file.graph.operators:
            op = file.kind(operator) + _fused_activation(operator)
            operands = [keep(index, CONSTANT, []) for index in operator.inputs if index >= 0]
            for index in operator.outputs:
                keep(index, op, operands)
        outputs = [keep(index, CONSTANT, []) for index in file.graph.outputs]
        return Trace(list(tensors.values()), outputs)


def _fused_activation(operator: Any) -> str:
    return ACTIVATIONS[getattr(operator.builtinOptions, "fusedActivationFunction", 0)]


def _grid(detail: dict[str, Any]) -> Grid | None:
    parameters = detail["quantization_parameters"]
    if np.dtype(detail["dtype"]).kind not in "iu" or not parameters["scales"].any():
        return None
    like = np.empty([0] * len(detail["shape"]), detail["dtype"])
    return Grid.of(like, parameters["scales"], parameters["zero_points"], parameters["quantized_dimension"])
