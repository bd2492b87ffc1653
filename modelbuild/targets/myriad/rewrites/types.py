"""Types that the device lacks, or has for only some operators."""

from __future__ import annotations

import functools
import operator

from modelbuild.api.lazy import np, onnx
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

OPPOSITE = {"Max": "Min", "Min": "Max"}
LARGEST_POWER = 8
MOVES = (
    "DepthToSpace",
    "Flatten",
    "Gather",
    "MaxPool",
    "Pad",
    "Reshape",
    "Resize",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
    "Concat",
)


@rewrite()
def boolean_output(node: Node, b: Rewriter) -> Results:
    """A bool output is made by a float comparison: nothing else can write it as the FP16 that it is."""
    if len(node.outputs) > 1 or not node.outputs[0].is_output or node.outputs[0].kind != "b":
        return None
    if node.op in ("Equal", "Greater", "Less") and node.inputs[0].kind == "f":
        return None
    return b.op("Greater", b.cast(b.like(node, *node.inputs), np.float32), 0.5)


@rewrite()
def double_precision(node: Node, b: Rewriter) -> Results:
    """Arithmetic in float64 is done in float32."""
    if node.op == "Cast" and node.attrs["to"] == onnx.TensorProto.DOUBLE:
        return b.cast(node.inputs[0], np.float32)
    doubles = [tensor.is_constant and tensor.dtype == np.float64 for tensor in node.inputs]
    if not any(doubles) or any(not x.is_constant and x.dtype == np.float64 for x in node.inputs):
        return None
    inputs = [
        x.value.astype(np.float32) if double else x for x, double in zip(node.inputs, doubles, strict=True)
    ]
    return b.multi(node.op, len(node.outputs), *inputs, **node.attrs)


@rewrite(*OPPOSITE)
def integer_clamp(node: Node, b: Rewriter) -> Results:
    """Max then Min of integers is kept apart by negating: the compiler would fuse a float Clamp."""
    opposite = OPPOSITE[node.op]
    if node.outputs[0].kind != "i" or not _has_constant(node):
        return None
    earlier = (x.producer(opposite) for x in node.inputs)
    if not any(other and _has_constant(other) for other in earlier):
        return None
    return b.op("Neg", b.op(opposite, *(b.op("Neg", x) for x in node.inputs)))


def _has_constant(node: Node) -> bool:
    return any(x.scalar is not None for x in node.inputs)


@rewrite("Concat")
def integer_concat(node: Node, b: Rewriter) -> Results:
    """int64 constants are joined to a tensor in int32: Model Optimizer narrows inputs, but not constants."""
    if node.outputs[0].dtype != np.int64 or all(part.value is None for part in node.inputs):
        return None
    return b.cast(b.like(node, *(b.cast(part, np.int32) for part in node.inputs)), np.int64)


@rewrite("ArgMax", "ArgMin", "Clip", "Expand", "MatMul", "Pow", "Tile", "TopK")
def integer_ops(node: Node, b: Rewriter) -> Results:
    """Operators that the device has only for floats are done with those that it has for integers.

    1. Expand adds zeros, Tile concatenates, Clip is Max and Min, a small power is a product. All are exact.
    2. ArgMax, ArgMin, TopK and MatMul go through floats, which on the device are exact up to 2048.
    """
    x, y = node.inputs[0], node.outputs[0]
    if x.kind == "f":
        return None
    if x.kind == "b":
        return b.cast(b.like(node, b.cast(x, np.int32), *node.inputs[1:]), bool)
    match node.op:
        case "Expand":
            return x + np.zeros(y.shape, x.dtype)
        case "Tile":
            for axis, repeats in enumerate(node.inputs[1].value):
                x = b.concat([x] * repeats, axis)
            return x
        case "Clip":
            for op, bound in (("Max", node.input(1)), ("Min", node.input(2))):
                x = x if bound is None else b.op(op, x, bound)
            return x
        case "Pow" if (power := node.inputs[1].scalar) in range(1, LARGEST_POWER + 1):
            return functools.reduce(operator.mul, [x] * int(power))
        case "TopK":
            values, indices = b.multi("TopK", 2, b.cast(x, np.float32), node.inputs[1], **node.attrs)
            return b.cast(values, x.dtype), indices
    return b.cast(b.like(node, *(b.cast(tensor, np.float32) for tensor in node.inputs)), y.dtype)


@rewrite("Cast", *MOVES)
def narrow_integers(node: Node, b: Rewriter) -> Results:
    """Bytes are widened before they are moved: the device has them only as inputs and outputs."""
    x = node.inputs[0]
    if node.op == "Cast" and x.kind == "f" and node.outputs[0].is_output and _is_byte(node.outputs[0]):
        # The compiler drops this cast, and with it the truncation.
        return b.like(
            node, b.cast(b.cast(x, np.int32), x.dtype) if node.outputs[0].kind == "i" else b.op("Floor", x)
        )
    if not _is_byte(x):
        return None
    if node.op != "Cast":
        wide = [
            b.cast(tensor, np.float32) if tensor.name and _is_byte(tensor) else tensor
            for tensor in node.inputs
        ]
        results = b.multi(node.op, len(node.outputs), *wide, **node.attrs)
        return [b.cast(result, old.dtype) for result, old in zip(results, node.outputs, strict=True)]
    narrowing = x.producer("Cast")
    if narrowing is None:
        return None
    # A rewrite narrows only whole numbers that fit. The user's cast also drops a fraction, or wraps around.
    source = narrowing.inputs[0]
    if not narrowing.is_new and source.kind == "f":
        source = b.cast(source, np.int32)
    elif not narrowing.is_new and source.kind != "b":
        lowest = int(np.iinfo(x.dtype).min)
        source = b.op("Mod", b.cast(source, np.int32) - lowest, 256) + lowest
    return b.like(node, source)


def _is_byte(tensor: Tensor) -> bool:
    return tensor.dtype in (np.uint8, np.int8)
