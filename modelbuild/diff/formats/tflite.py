"""Tracing a .tflite file with LiteRT. Only its first subgraph is kept."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from modelbuild.diff.trace import CONSTANT, INPUT, Grid, Input, Tensor, Trace
from modelbuild.errors import BuildError
from modelbuild.verify import litert


class TfliteModel:
    """A tensor whose name is empty or shared is called NAME#INDEX."""

    def __init__(self, path: Path) -> None:
        content = litert.read(path)
        self._interpreter = litert.Interpreter(content, keep_all=True)
        from ai_edge_litert import schema_py_generated as schema

        model = schema.ModelT.InitFromPackedBuf(content)
        self._graph = model.subgraphs[0]
        self._ops = [_op_name(model.operatorCodes[op.opcodeIndex], op) for op in self._graph.operators or ()]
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
        for op, operator in zip(self._ops, self._graph.operators or (), strict=True):
            operands = [keep(index, CONSTANT, []) for index in operator.inputs if index >= 0]
            for index in operator.outputs:
                keep(index, op, operands)
        outputs = [keep(index, CONSTANT, []) for index in self._graph.outputs]
        return Trace(list(tensors.values()), outputs)


def _op_name(code: Any, operator: Any) -> str:
    """Such as CONV_2D+RELU, with the activation that is fused into it."""
    from ai_edge_litert import schema_py_generated as schema

    def name(enumeration: type, number: int) -> str:
        return next(name for name, value in vars(enumeration).items() if value == number)

    op = name(schema.BuiltinOperator, max(code.builtinCode, code.deprecatedBuiltinCode))
    fused = getattr(operator.builtinOptions, "fusedActivationFunction", 0)
    return f"{op}+{name(schema.ActivationFunctionType, fused)}" if fused else op


def _grid(detail: dict[str, Any]) -> Grid | None:
    parameters = detail["quantization_parameters"]
    if np.dtype(detail["dtype"]).kind not in "iu" or not parameters["scales"].any():
        return None
    like = np.empty([0] * len(detail["shape"]), detail["dtype"])
    return Grid.of(like, parameters["scales"], parameters["zero_points"], parameters["quantized_dimension"])
