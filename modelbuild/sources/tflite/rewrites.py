"""Rewriting what LiteRT runs and tf2onnx cannot read."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

from modelbuild.api.lazy import np

if TYPE_CHECKING:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer


def rewrite(file: Flatbuffer) -> None:
    """Each rewrite returns the operators that stand for the one it is given."""
    rewrites = {
        "DENSIFY": _densify,
        "DEQUANTIZE": _widen,
        "Convolution2DTransposeBias": _mediapipe_transposed_convolution,
    }
    for kind, each in rewrites.items():
        file.graph.operators = [
            result
            for operator in file.graph.operators
            for result in (each(file, operator) if file.kind(operator) == kind else [operator])
        ]
    file.make_names_unique()


def _densify(file: Flatbuffer, operator: Any) -> list[Any]:
    """Unpack a sparse constant: a tree with one level for each axis, and one more for each blocked axis."""
    tensor = file.tensors[operator.inputs[0]]
    sparsity, rank = tensor.sparsity, len(tensor.shape)
    levels = dict(zip(sparsity.traversalOrder, sparsity.dimMetadata, strict=True))
    coordinates: dict[int, np.ndarray] = {}
    count = 1
    for axis, level in levels.items():
        if level.arraySegments is None:
            children, indices = np.full(count, level.denseSize), np.tile(np.arange(level.denseSize), count)
        else:
            children = np.diff(np.array(level.arraySegments.values, int))
            indices = np.array(level.arrayIndices.values, int)
        coordinates = {known: np.repeat(values, children) for known, values in coordinates.items()}
        coordinates[axis], count = indices, len(indices)
    for inner, axis in enumerate(sparsity.blockMap or [], rank):
        coordinates[axis] = coordinates[axis] * levels[inner].denseSize + coordinates[inner]
    dense = np.zeros(tensor.shape, file.dtype(operator.inputs[0]))
    dense[tuple(coordinates[axis] for axis in range(rank))] = file.values(operator.inputs[0])
    file.assign(operator.outputs[0], dense)
    return []


def _widen(file: Flatbuffer, operator: Any) -> list[Any]:
    """Turn float16 weights into float32 ones."""
    source = operator.inputs[0]
    if file.dtype(source) != "float16" or not file.is_constant(source):
        return [operator]
    shape = file.tensors[source].shape or ()
    file.assign(operator.outputs[0], file.values(source).astype(np.float32).reshape(shape))
    return []


def _mediapipe_transposed_convolution(file: Flatbuffer, operator: Any) -> list[Any]:
    """Its options are three C ints: the padding (1 is SAME, 2 VALID) and the strides of width and height."""
    from ai_edge_litert.schema_py_generated import TransposeConvOptionsT

    padding, *strides = struct.unpack_from("<3i", bytes(operator.customOptions))
    image, weights, bias = operator.inputs
    (output,) = operator.outputs
    shape = file.add_constant(f"{file.name(output)}/shape", np.array(file.tensors[output].shape, np.int32))
    options = TransposeConvOptionsT(padding - 1, *strides)
    return [file.operator("TRANSPOSE_CONV", [shape, weights, image, bias], [output], options)]
