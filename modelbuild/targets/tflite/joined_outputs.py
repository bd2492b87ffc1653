"""Giving each part of a concatenated output a scale of its own.

A detector joins boxes of up to 640 with scores of up to 1, and one scale would round every score to zero.
So the parts are quantized as outputs and then joined as plain bytes, and the output has a scale and a zero
point for each index on that axis.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from modelbuild.api.lazy import np
from modelbuild.targets.tflite import ports

if TYPE_CHECKING:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

Joins = list[tuple[int, int]]
"""For each output: the number of its parts, and the axis along which they lie."""


def split(file: Flatbuffer) -> Joins:
    """In a float file, make the parts of each output the outputs."""
    from ai_edge_litert.schema_py_generated import TensorMapT

    graph = file.graph
    producers = {index: operator for operator in graph.operators for index in operator.outputs}

    def parts(index: int, axis: int | None) -> tuple[list[int], int]:
        operator = producers.get(index)
        kind = file.kind(operator) if operator and file.dtype(index) == "float32" else None
        if operator and kind == "TRANSPOSE" and file.is_constant(operator.inputs[1]):
            order = file.values(operator.inputs[1]).tolist()
            inner, own = parts(operator.inputs[0], None if axis is None else order[axis])
            if len(inner) > 1:
                return [_transposed(file, part, operator.inputs[1]) for part in inner], order.index(own)
        if operator is None or kind != "CONCATENATION":
            return [index], 0
        own = operator.builtinOptions.axis % len(file.shape(index))
        if axis not in (None, own) or operator.builtinOptions.fusedActivationFunction:
            return [index], 0
        return [part for each in operator.inputs for part in parts(each, own)[0]], own

    found = [parts(index, None) for index in graph.outputs]
    graph.outputs = [index for indices, _ in found for index in indices]
    file.drop_unread_operators()
    for signature in file.model.signatureDefs or []:
        signature.outputs = [TensorMapT(f"output_{at}", index) for at, index in enumerate(graph.outputs)]
    return [(len(indices), axis) for indices, axis in found]


def _transposed(file: Flatbuffer, source: int, order: int) -> int:
    result = file.add_like(source, f"{file.name(source)}/transposed")
    file.tensors[result].shape = [file.shape(source)[axis] for axis in file.values(order)]
    file.graph.operators.append(file.operator("TRANSPOSE", [source, order], [result]))
    return result


def join(file: Flatbuffer, joins: Joins, io: str) -> None:
    """In the INT8 file. The bytes have no scale in between, so that no kernel rescales them."""
    from ai_edge_litert.schema_py_generated import ConcatenationOptionsT, QuantizationParametersT

    graph, remaining, outputs = file.graph, iter(file.graph.outputs), []
    for count, axis in joins:
        parts = [next(remaining) for _ in range(count)]
        if count == 1:
            outputs += parts
            continue
        plain = [ports.relabelled(file, part) for part in parts]
        sizes = [file.shape(part)[axis] for part in parts]
        joined = file.add_like(parts[0], "joined")
        file.tensors[joined].shape = [
            sum(sizes) if at == axis else n for at, n in enumerate(file.shape(joined))
        ]
        graph.operators.append(file.operator("CONCATENATION", plain, [joined], ConcatenationOptionsT(axis)))
        scales, zeros = (np.repeat(values, sizes) for values in zip(*map(file.steps, parts), strict=True))
        if io == "uint8":
            file.set_steps(joined := ports.relabelled(file, joined), (1.0, 0))
            joined, zeros = ports.unsigned(file, joined, is_input=False), zeros + 128
        outputs.append(result := ports.relabelled(file, joined))
        file.tensors[result].quantization = QuantizationParametersT(
            scale=scales.tolist(), zeroPoint=zeros.tolist(), quantizedDimension=axis
        )
    graph.outputs = outputs
