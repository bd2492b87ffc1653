"""Taking the last floats out of a quantized file: its ports, and the operators that the quantizer skips."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.check.int8.ranges import Ranges
from modelbuild.targets.tflite.micro import FUNCTIONS

if TYPE_CHECKING:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

Steps = tuple[float, int]
"""A scale and a zero point."""
BYTES: Steps = (1.0, -128)
"""INT8 that stands for 0 to 255."""
SAME_STEPS = {
    *("BATCH_TO_SPACE_ND", "DEPTH_TO_SPACE", "EXPAND_DIMS", "MINIMUM", "REDUCE_MAX", "REVERSE_V2"),
    *("SPACE_TO_BATCH_ND", "SPLIT_V", "SQUEEZE", "TILE", "TOPK_V2"),
}
"""Their kernels do not rescale."""
FIXED_STEPS: dict[str, Steps] = {"LOG_SOFTMAX": (1 / 16, 127)}
ANY_STEPS = {
    *FUNCTIONS,
    *("ABS", "ARG_MAX", "ARG_MIN", "ELU", "GREATER", "GREATER_EQUAL", "LEAKY_RELU", "LESS", "LESS_EQUAL"),
    *("PRELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"),
}


def byte_ranges(file: Flatbuffer) -> Ranges:
    """Pixels are held exactly, however dark the calibration samples are."""
    casts = (operator for operator in file.graph.operators if file.kind(operator) == "CAST")
    return {
        file.name(cast.outputs[0]): (0.0, 255.0) for cast in casts if file.dtype(cast.inputs[0]) == "uint8"
    }


def steps_for(low: float, high: float) -> Steps:
    scale = float(np.float32((high - low) / 255)) or 1.0
    return scale, round(-128 - low / scale)


class Integers:
    """One pass over the operators, which gives each float or byte tensor an INT8 one to stand for it."""

    def __init__(self, file: Flatbuffer, measured: Ranges) -> None:
        self._file, self._measured = file, measured
        self._twins: dict[int, int] = {}
        self._operators: list[Any] = []
        self._wanted: Mapping[int, Steps] = {
            operator.inputs[0]: file.steps(operator.outputs[0])
            for operator in file.graph.operators
            if file.kind(operator) == "QUANTIZE"
        }

    def run(self) -> None:
        file, graph = self._file, self._file.graph
        for index in graph.inputs:
            if file.dtype(index) in ("float32", "uint8"):
                file.set_steps(index, BYTES if file.dtype(index) == "uint8" else self._steps(index))
                self._twins[index] = index
        for operator in graph.operators:
            self._convert(operator)
        graph.operators = self._operators
        graph.outputs = [self._twin(index) for index in graph.outputs]

    def _convert(self, operator: Any) -> None:
        file, kind = self._file, self._file.kind(operator)
        operator.inputs = [self._twins.get(index, index) for index in operator.inputs]
        source, result = operator.inputs[0], operator.outputs[0]
        is_quantized = source >= 0 and file.is_quantized(source)
        if kind == "QUANTIZE":
            self._twins[result] = self._rescaled(self._twin(source), file.steps(result), result)
        elif kind in ("CAST", "DEQUANTIZE") and is_quantized and file.dtype(result) == "float32":
            self._twins[result] = source
        elif kind == "CAST" and is_quantized and file.dtype(result) == "uint8":
            self._twins[result] = self._rescaled(source, BYTES, result)
        else:
            self._in_int8(operator, kind)
            self._operators.append(operator)

    def _in_int8(self, operator: Any, kind: str) -> None:
        file, source = self._file, operator.inputs[0]
        made = [index for index in operator.outputs if file.dtype(index) in ("float32", "uint8")]
        given = [index for index in operator.inputs if index >= 0 and file.dtype(index) == "float32"]
        if kind == "CAST" and file.dtype(source) == "bool" and made:
            file.set_steps(made[0], (1.0, 0))
        elif kind in SAME_STEPS or (made and file.dtype(made[0]) == "uint8" and file.is_quantized(source)):
            data = [index for index in operator.inputs if index in given or file.is_quantized(index)]
            if made:
                steps = file.steps(next(index for index in data if index not in given))
                if len(data) > 1:
                    steps = self._steps(made[0])
                operator.inputs = [
                    self._rescaled(self._twin(index, steps), steps) if index in data else index
                    for index in operator.inputs
                ]
            for index in made:
                file.set_steps(index, steps)
        elif kind in ANY_STEPS or kind in FIXED_STEPS:
            operator.inputs = [self._twin(index) for index in operator.inputs]
            for index in made:
                file.set_steps(index, FIXED_STEPS.get(kind) or self._steps(index))
        elif made or given or (kind == "CAST" and file.is_quantized(source)):
            raise BuildError(
                f'"{file.name(operator.outputs[0])}" ({kind}) cannot be computed in INT8, and `io` allows no '
                "float tensor. End the graph before it with the surgery step `extract`, or `replace` it."
            )

    def _steps(self, index: int) -> Steps:
        """Those of the QUANTIZE that reads it, if one does, so that it is rounded only once."""
        return self._wanted.get(index) or steps_for(*self._measured[self._file.name(index)])

    def _twin(self, index: int, steps: Steps | None = None) -> int:
        """A float constant is quantized, by default for its own range."""
        file, index = self._file, self._twins.get(index, index)
        if index < 0 or file.dtype(index) != "float32":
            return index
        values = file.values(index).reshape(file.shape(index))
        scale, zero = steps or steps_for(float(values.min(initial=0)), float(values.max(initial=0)))
        integers = np.clip(np.rint(values / scale) + zero, -128, 127).astype(np.int8)
        twin = file.add_constant(f"{file.name(index)}/int8", integers)
        file.set_steps(twin, (scale, zero))
        return twin

    def _rescaled(self, source: int, steps: Steps, result: int | None = None) -> int:
        file = self._file
        if file.steps(source) == steps:
            return source
        result = file.add_like(source, f"{file.name(source)}/rescaled") if result is None else result
        file.set_steps(result, steps)
        self._operators.append(file.operator("QUANTIZE", [source], [result]))
        return result
