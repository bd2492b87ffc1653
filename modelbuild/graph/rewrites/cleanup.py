"""Folding constants, and dropping nodes that do nothing."""

from __future__ import annotations

import math
from typing import Any

from modelbuild.api.lazy import np
from modelbuild.graph import evaluate
from modelbuild.graph.nodes import Node
from modelbuild.graph.opsets import fold
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.run import RunError

SAME_IF_SHAPE_IS = ("Expand", "Flatten", "Reshape", "Split", "Squeeze", "Tile", "Unsqueeze")


@rewrite(early=True, any_shape=True, cleanup=True)
def constants(node: Node, b: Rewriter) -> Results:
    """Whatever does not depend on an input's values is computed now, shapes included."""
    if node.op == "Identity" and node.inputs[0].is_constant:
        return node.inputs[0]
    if node.op in ("DequantizeLinear", "QuantizeLinear") and node.op not in b.lacks:
        return None  # this is how a quantized model holds its weights
    values = values_of(node)
    return values and list(map(b.tensor, values))


def values_of(node: Node) -> list[Any] | None:
    """The arrays that the node gives, if they follow from constants and fixed sizes."""
    if node.op in ("Constant", "Shape", "Size"):
        return None if (value := fold.value(node)) is None else [value]
    if node.op in ("Gather", "Slice") and (value := _fixed_sizes(node)) is not None:
        return [value]
    if node.outputs and all(output.is_static and 0 in output.shape for output in node.outputs):
        return [np.zeros(output.shape, output.dtype) for output in node.outputs]
    inputs = [tensor for tensor in node.inputs if tensor]
    if not all(tensor.is_constant or tensor.is_small for tensor in inputs):
        return None
    if node.op.startswith((*evaluate.RANDOM, "Sequence", "SplitToSequence")) or any(node.subgraphs()):
        return None
    try:
        values = evaluate.run(node.proto(), {tensor.name: tensor.value for tensor in inputs}, node.opset)
    except RunError:
        return None  # onnxruntime lacks this type: the compiler folds it, or names it
    if not all(isinstance(value, np.ndarray) for value in values.values()):
        return None  # an optional
    return [values.get(output.name) for output in node.outputs]


def _fixed_sizes(node: Node) -> np.ndarray | None:
    """A part of a shape is known if its own sizes are fixed, whatever the others are."""
    shape = node.inputs[0].producer("Shape")
    if not shape or shape.inputs[0].shape is None or not all(x.is_small for x in node.inputs[1:] if x):
        return None
    dims = shape.inputs[0].shape[shape["start"] : shape["end"]]
    sizes = np.array([dim if isinstance(dim, int) else -1 for dim in dims], np.int64)
    part = fold.compute(node, sizes, *(x.value for x in node.inputs[1:]))
    return part if part is not None and (part >= 0).all() else None


@rewrite(
    "Cast",
    "Concat",
    "Dropout",
    "Identity",
    "Pad",
    "Slice",
    "Transpose",
    *SAME_IF_SHAPE_IS,
    early=True,
    cleanup=True,
)
def no_op(node: Node, b: Rewriter) -> Results:
    """A node that changes nothing is dropped, and so is an empty part of a Concat."""
    if node.op == "Concat":
        parts = [part for part in node.inputs if 0 not in part.shape]
        if len(parts) == 1:
            return parts[0]
        return b.like(node, *parts) if len(parts) < len(node.inputs) else None
    x, y = node.inputs[0], node.outputs[0]
    is_same = tuple(x.shape) == tuple(y.shape) and x.dtype == y.dtype and not _moves_values(node)
    return x if is_same and not any(output.is_read for output in node.outputs[1:]) else None


@rewrite("Gather", cleanup=True)
def gather_of_all(node: Node, b: Rewriter) -> Results:
    """A Gather of every index in order is a Reshape. torch writes as_strided so, and QNN crashes on it."""
    x, indices = node.inputs
    if not indices.is_constant or math.prod(indices.shape) != (size := x.shape[node["axis"]]):
        return None
    return b.reshape(x, node.outputs[0].shape) if np.array_equal(indices.value.ravel(), range(size)) else None


def _moves_values(node: Node) -> bool:
    match node.op:
        case "Pad":
            return node.inputs[1].value is None or node.inputs[1].value.any()
        case "Slice":
            steps = node.input(4)
            return steps is not None and (steps.value is None or (steps.value < 0).any())
        case "Transpose":
            return node.attrs.get("perm") != list(range(len(node.inputs[0].shape)))
    return False
