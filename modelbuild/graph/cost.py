"""How much arithmetic a graph does."""

from __future__ import annotations

import math
from bisect import bisect_right
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from modelbuild.api.lazy import onnx
from modelbuild.api.port import Port
from modelbuild.graph import files, walk


def multiply_adds(path: Path) -> int | None:
    """Those of the convolutions and matrix products, for a batch of 1. None if a size is not known."""
    costs = _of_nodes(files.load_outline(path))
    return None if costs is None else sum(costs)


def first_nodes(model: onnx.ModelProto, share: float) -> list[onnx.NodeProto]:
    """The nodes from the start that do at most `share` of the multiply-adds. Empty if they do none."""
    if not share:
        return []
    totals = list(accumulate(_of_nodes(walk.without_weights(model, lambda *_: None)) or [0]))
    count = bisect_right(totals, share * totals[-1])
    return model.graph.node[:count] if count and totals[count - 1] else []


def _of_nodes(model: onnx.ModelProto) -> list[int] | None:
    for dims in (value.type.tensor_type.shape.dim for value in model.graph.input):
        if dims and not dims[0].dim_value:
            dims[0].dim_value = 1
    with suppress(onnx.shape_inference.InferenceError, ValueError):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    graph = model.graph
    ports = map(Port.of, (*graph.input, *graph.value_info, *graph.output))
    shapes: dict[str, list] = {port.name: port.shape or [] for port in ports if port.is_static}
    shapes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    try:
        return [_of_node(node, shapes) for node in graph.node]
    except LookupError:
        return None


def _of_node(node: onnx.NodeProto, shapes: dict[str, list]) -> int:
    if node.op_type in ("Conv", "ConvTranspose"):
        places = shapes[node.output[0] if node.op_type == "Conv" else node.input[0]]
        return math.prod(places) * math.prod(shapes[node.input[1]][1:])
    if node.op_type in ("Gemm", "MatMul"):
        is_transposed = any(item.name == "transA" and item.i for item in node.attribute)
        return math.prod(shapes[node.output[0]]) * shapes[node.input[0]][0 if is_transposed else -1]
    return 0
