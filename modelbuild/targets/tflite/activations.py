"""Moving into INT8 the activations that LiteRT has kernels for and the quantizer passes over."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING

from modelbuild.api.lazy import np

if TYPE_CHECKING:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

KINDS = {"RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "LEAKY_RELU", "PRELU", "ELU"}


def quantize(file: Flatbuffer, kept: Collection[str]) -> None:
    """Join DEQUANTIZE, an activation and QUANTIZE into one operator, unless its output is in `kept`."""
    graph = file.graph
    producers = {index: operator for operator in graph.operators for index in operator.outputs}
    readers = defaultdict(list)
    for operator in graph.operators:
        for index in operator.inputs:
            readers[index].append(operator)
    dropped = set()
    for operator in graph.operators:
        if file.kind(operator) not in KINDS:
            continue
        (source, *slopes), (result,) = operator.inputs, operator.outputs
        before, after = producers.get(source), readers[result]
        if before is None or [*map(file.kind, [before, *after])] != ["DEQUANTIZE", "QUANTIZE"]:
            continue
        if result in graph.outputs or file.name(result) in kept or not all(map(file.is_constant, slopes)):
            continue
        operator.inputs = [before.inputs[0], *(_quantized(file, index) for index in slopes)]
        operator.outputs = after[0].outputs
        file.rename(operator.outputs[0], file.name(result))
        dropped.add(after[0])
        readers[source].remove(operator)
        if not readers[source] and source not in graph.outputs:
            dropped.add(before)
    graph.operators = [operator for operator in graph.operators if operator not in dropped]


def _quantized(file: Flatbuffer, index: int) -> int:
    from ai_edge_litert.schema_py_generated import QuantizationParametersT

    values = file.values(index).reshape(file.tensors[index].shape or ())
    scale = float(np.abs(values).max()) / 127 or 1.0
    quantized = file.add_constant(f"{file.name(index)}/int8", np.rint(values / scale).astype(np.int8))
    file.tensors[quantized].quantization = QuantizationParametersT(scale=[scale], zeroPoint=[0])
    return quantized
