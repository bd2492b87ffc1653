"""The types and shapes that a conversion may rely on.

Rules bake fixed sizes into the graph, and files often declare stale ones: after a batch was made
dynamic by hand, every inner tensor still says 1.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.graph import shapes, walk


def graph(model: onnx.ModelProto, input_dims: frozenset[str]) -> onnx.GraphProto:
    """The model's graph without its weights, node for node, with types inferred.

    Declared types and ranks are believed. Declared sizes are believed only beside one of `input_dims`,
    which shows that they were written for the dynamic model, and only if none contradicts inference.
    """
    failures = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError)
    light = shapes.skeleton(model)
    if input_dims:
        _forget_sizes(light, input_dims)
        with suppress(*failures):
            return onnx.shape_inference.infer_shapes(light, strict_mode=True, data_prop=True).graph
    _forget_sizes(light, frozenset())
    try:
        return onnx.shape_inference.infer_shapes(light, data_prop=True).graph
    except failures as error:
        raise BuildError(f"the model is not valid: {' '.join(str(error).split())}. Try `repair`.") from None


def _forget_sizes(model: onnx.ModelProto, unless_beside: frozenset[str]) -> None:
    for each in walk.graphs(model.graph):
        for value in (*each.value_info, *each.output, *(() if each is model.graph else each.input)):
            dims = value.type.tensor_type.shape.dim
            if not any(dim.dim_param in unless_beside for dim in dims):
                for dim in dims:
                    dim.Clear()


def detail(kind: onnx.TypeProto) -> tuple[Any, ...]:
    """Sorts types by how much they say."""
    tensor = kind.tensor_type
    fixed = sum(dim.HasField("dim_value") for dim in tensor.shape.dim)
    named = sum(dim.HasField("dim_param") for dim in tensor.shape.dim)
    return (
        kind.WhichOneof("value") is not None,
        bool(tensor.elem_type),
        tensor.HasField("shape"),
        fixed,
        named,
    )
