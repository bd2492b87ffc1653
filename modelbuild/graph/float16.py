"""The range of float16, and converting a graph to it."""

from __future__ import annotations

import warnings

from modelbuild.api.lazy import onnx
from modelbuild.graph import shapes, tidy

LARGEST = 65504.0
MASKS = tuple(f"{op}:mask" for op in ("Add", "Concat", "Max", "Mul", "Sub", "Where"))
"""The forms that a chip which computes in float16 lacks: those with a mask such as -1e9."""


def converted(model: onnx.ModelProto) -> onnx.ModelProto:
    """Inputs and outputs keep their types."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    tidy.tidy(model)
    # The converter names its casts after the nodes, so each needs a name of its own.
    seen = {""}
    for index, node in enumerate(model.graph.node):
        if node.name in seen:
            node.name = f"{node.op_type}/{index}"
        seen.add(node.name)
    shapes.infer(model)
    with warnings.catch_warnings(action="ignore"):
        model = convert_float_to_float16(model, keep_io_types=True, disable_shape_infer=True)
    tidy.tidy(model)
    return model
