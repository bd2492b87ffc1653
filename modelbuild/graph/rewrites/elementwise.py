"""Activations and other elementwise functions, in simpler operators."""

from __future__ import annotations

import functools
import math
import operator

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.opsets.rules import quantize
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

ALPHA, GAMMA = 1.6732632423543772, 1.0507009873554805


@rewrite("Abs", "ReduceL1", "Softsign", any_shape=True)
def absolute(node: Node, b: Rewriter) -> Results:
    """Abs becomes Max(x, -x), also within Softsign and ReduceL1."""
    x = node.inputs[0]
    if node.op == "ReduceL1" and not node.axes:
        return b.op("Abs", x)
    magnitude = b.op("Max", x, b.op("Neg", x))
    if node.op == "Softsign":
        return x / (magnitude + 1)
    if node.op == "ReduceL1":
        return b.op(
            "ReduceSum", magnitude, axes=node.integers("axes", 1), keepdims=node.attrs.get("keepdims")
        )
    return magnitude


@rewrite("HardSigmoid", any_shape=True)
def hard_sigmoid(node: Node, b: Rewriter) -> Results:
    """HardSigmoid becomes a Clip; within a hard swish, in the form that the compiler fuses into one stage."""
    x = node.inputs[0]
    alpha, beta = node.attrs.get("alpha", 0.2), node.attrs.get("beta", 0.5)
    gates_itself = any(
        reader.op == "Mul" and reader.inputs[0].shape == reader.inputs[1].shape
        for reader in node.outputs[0].outputs
    )
    if gates_itself and math.isclose(alpha, 1 / 6, rel_tol=1e-6) and beta == 0.5:
        return b.op("Clip", x + 3, 0, 6) / 6
    return b.op("Clip", x * alpha + beta, 0, 1)


@rewrite("Selu", any_shape=True)
def selu(node: Node, b: Rewriter) -> Results:
    """Selu becomes gamma * Elu."""
    elu = b.op("Elu", node.inputs[0], alpha=node.attrs.get("alpha", ALPHA))
    return elu * node.attrs.get("gamma", GAMMA)


@rewrite("Sign", any_shape=True)
def sign(node: Node, b: Rewriter) -> Results:
    """Sign becomes (x > 0) - (x < 0), or a clamp for integers."""
    x = node.inputs[0]
    if x.kind != "f":
        return b.op("Clip", x, -1, 1)
    return b.cast(b.op("Greater", x, 0), x.dtype) - b.cast(b.op("Less", x, 0), x.dtype)


@rewrite("Mod", any_shape=True)
def modulo(node: Node, b: Rewriter) -> Results:
    """Mod becomes a division, a product and a difference."""
    x, divisor = node.inputs
    if node.attrs.get("fmod"):
        return b.op("Sign", x) * _remainder(b, b.op("Abs", x), b.op("Abs", divisor))
    if x.kind == "f":
        rest = b.like(node, x, divisor, fmod=1)
        return b.op(
            "Where", b.op("Less", b.op("Sign", rest) * b.op("Sign", divisor), 0), rest + divisor, rest
        )
    # The second dividend has the divisor's sign, so it does not matter which way the target rounds.
    return _remainder(b, _remainder(b, x, divisor) + divisor, divisor)


def _remainder(b: Rewriter, x: Tensor, divisor: Tensor) -> Tensor:
    quotient = x / divisor
    if divisor.is_constant and np.isinf(divisor.value).any():
        divisor = b.tensor(np.nan_to_num(divisor.value, posinf=0, neginf=0))  # 0 * inf would be NaN
    return x - (b.op("Floor", quotient) if x.kind == "f" else quotient) * divisor


@rewrite("PRelu:broadcast")
def prelu(node: Node, b: Rewriter) -> Results:
    """A PRelu whose slope is not one for each channel becomes Relu(x) + slope * Min(x, 0).

    Some tools apply any slope along the channels, whichever way ONNX broadcasts it.
    """
    x, slope = node.inputs
    aligned = [1] * (len(x.shape) - len(slope.shape)) + list(slope.shape)
    is_per_channel = len(x.shape) in (2, 4) and math.prod(aligned) == aligned[1]
    if slope.value is not None and (is_per_channel or math.prod(aligned) == 1):
        return None
    return b.op("Relu", x) + b.op("Min", x, 0) * slope


@rewrite("DequantizeLinear", "QuantizeLinear", any_shape=True)
def quantization(node: Node, b: Rewriter) -> Results:
    """QuantizeLinear and DequantizeLinear become the float arithmetic that they stand for."""
    x, scale = node.inputs[:2]
    zero = node.input(2)
    if not scale.is_static or math.prod(scale.shape) > 1:
        return None if node["block_size"] else quantize.without_axis(node, b)
    offset = 0 if zero is None else b.cast(zero, scale.dtype)
    if node.op == "DequantizeLinear":
        return (b.cast(x, scale.dtype) - offset) * scale
    limits = np.iinfo(node.outputs[0].dtype)
    levels = b.op("Clip", b.op("Round", x / scale) + offset, limits.min, limits.max)
    return b.cast(levels, node.outputs[0].dtype)


@rewrite("Elu:alpha", any_shape=True)
def elu(node: Node, b: Rewriter) -> Results:
    """An Elu with another alpha than 1 becomes Relu(x) + alpha * Elu(Min(x, 0))."""
    x = node.inputs[0]
    return None if node["alpha"] == 1 else b.op("Relu", x) + b.op("Elu", b.op("Min", x, 0)) * node["alpha"]


@rewrite("Mean", "Sum", any_shape=True)
def variadic(node: Node, b: Rewriter) -> Results:
    """Sum and Mean become additions."""
    total = functools.reduce(operator.add, node.inputs)
    return total / len(node.inputs) if node.op == "Mean" else total


@rewrite("Shrink", "ThresholdedRelu", any_shape=True)
def threshold(node: Node, b: Rewriter) -> Results:
    """Shrink and ThresholdedRelu become comparisons and Where."""
    x = node.inputs[0]
    if node.op == "ThresholdedRelu":
        return b.op("Where", b.op("Greater", x, node["alpha"]), x, 0)
    above = b.op("Where", b.op("Greater", x, node["lambd"]), x - node["bias"], 0)
    return b.op("Where", b.op("Less", x, -node["lambd"]), x + node["bias"], above)


@rewrite("Sigmoid", any_shape=True)
def sigmoid(node: Node, b: Rewriter) -> Results:
    """Sigmoid becomes 1 / (1 + exp(-x))."""
    return b.op("Div", 1, b.op("Exp", b.op("Neg", node.inputs[0])) + 1)


@rewrite("Softplus", any_shape=True)
def softplus(node: Node, b: Rewriter) -> Results:
    """Softplus becomes Relu(x) + Log(1 + exp(-|x|)), which cannot overflow."""
    x = node.inputs[0]
    return b.op("Relu", x) + b.op("Log", b.op("Exp", b.op("Neg", b.op("Abs", x))) + 1)


@rewrite("Min", any_shape=True)
def min_by_max(node: Node, b: Rewriter) -> Results:
    """A Min of floats becomes -Max(-a, -b)."""
    is_float = node.inputs[0].kind == "f"
    return b.op("Neg", b.op("Max", *(b.op("Neg", x) for x in node.inputs))) if is_float else None


@rewrite("BatchNormalization")
def batch_norm(node: Node, b: Rewriter) -> Results:
    """A batch norm becomes a product and a sum."""
    x = node.inputs[0]
    if len(node.outputs) > 1 or node.attrs.get("training_mode"):
        return None
    scale, bias, mean, variance = (b.reshape(each, [-1] + [1] * (x.rank - 2)) for each in node.inputs[1:])
    gain = scale / b.op("Sqrt", variance + node["epsilon"])
    return x * gain + (bias - mean * gain)
