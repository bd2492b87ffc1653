"""Folding constants, and dropping nodes that do nothing."""

from __future__ import annotations

import math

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
    if node.op == "Constant":
        return b.tensor(fold.constant(node))
    if node.op in ("Shape", "Size") and node.inputs[0].is_static:
        shape = node.inputs[0].shape[node.attrs.get("start") : node.attrs.get("end")]
        return b.tensor(np.array(shape if node.op == "Shape" else math.prod(shape), np.int64))
    if node.outputs and all(output.is_static and 0 in output.shape for output in node.outputs):
        return [b.tensor(np.zeros(output.shape, output.dtype)) for output in node.outputs]
    inputs = [tensor for tensor in node.inputs if tensor.name]
    if not all(tensor.is_constant for tensor in inputs):
        return None
    if node.op == "Identity":
        return inputs[0]
    if node.op.endswith("uantizeLinear") and node.op not in b.lacks:
        return None  # this is how a quantized model holds its weights
    if node.op.startswith(evaluate.RANDOM) or any(node.subgraphs()):
        return None
    feed = {tensor.name: tensor.value for tensor in inputs}
    try:
        values = evaluate.run(node.proto(), feed, b.opset)
    except RunError:
        return None  # onnxruntime lacks this type: the compiler folds it, or names it
    if not all(isinstance(value, np.ndarray) for value in values.values()):
        return None  # a sequence
    return [b.tensor(values.get(output.name)) for output in node.outputs]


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
