"""The range of float16, and converting a graph to it."""

from __future__ import annotations

import warnings

from modelbuild.api.lazy import onnx
from modelbuild.graph import cost, shapes, tidy

LARGEST = 65504.0
MASKS = tuple(f"{op}:mask" for op in ("Add", "Concat", "Max", "Mul", "Sub", "Where"))
"""The forms that a chip which computes in float16 lacks: those with a mask such as -1e9."""


def converted(model: onnx.ModelProto, fp32_share: float = 0) -> onnx.ModelProto:
    """Inputs and outputs keep their types, and so do the first layers, up to a share of the multiply-adds."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    tidy.tidy(model)
    # The converter names its casts after the nodes, so each needs a name of its own.
    seen = {""}
    for index, node in enumerate(model.graph.node):
        if node.name in seen:
            node.name = f"{node.op_type}/{index}"
        seen.add(node.name)
    shapes.infer(model)
    kept = [node.name for node in cost.first_nodes(model, fp32_share)]
    with warnings.catch_warnings(action="ignore"):
        model = convert_float_to_float16(
            model, keep_io_types=True, disable_shape_infer=True, node_block_list=kept
        )
    if kept:
        _skip_round_trips(model.graph, set(kept))
    tidy.tidy(model)
    return model


def _skip_round_trips(graph: onnx.GraphProto, kept: set[str]) -> None:
    """The converter casts to float16 and back between any two nodes that it keeps in float32."""
    casts = {node.output[0]: node for node in graph.node if node.op_type == "Cast" and node.name not in kept}
    for node in (node for node in graph.node if node.name in kept):
        for index, name in enumerate(node.input):
            if name in casts and (half := casts[name].input[0]) in casts:
                node.input[index] = casts[half].input[0]
