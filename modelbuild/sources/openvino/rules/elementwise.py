"""Arithmetic, logic and activations."""

from __future__ import annotations

import math

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Tensor
from modelbuild.sources.openvino.layer import Emitter, Layer, translates

SAME_NAME = """
    Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Equal Erf Exp Floor Greater Identity IsNaN Less Log Relu
    Sigmoid Sign Sin Sinh Sqrt Tan Tanh
""".split()  # noqa: SIM905
RENAMED = {
    "Ceiling": "Ceil",
    "GreaterEqual": "GreaterOrEqual",
    "HSwish": "HardSwish",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalNot": "Not",
    "LogicalOr": "Or",
    "LogicalXor": "Xor",
    "Maximum": "Max",
    "Minimum": "Min",
    "Multiply": "Mul",
    "Negative": "Neg",
    "Power": "Pow",
    "Select": "Where",
    "SoftPlus": "Softplus",
    "SoftSign": "Softsign",
    "Subtract": "Sub",
}
BYTE_LEVELS = 256


@translates(*SAME_NAME, *RENAMED)
def direct(layer: Layer, b: Emitter) -> Tensor:
    return b.op(RENAMED.get(layer.type, layer.type), *layer.inputs)


@translates("Add")
def add(layer: Layer, b: Emitter) -> Tensor:
    """An IR adds a convolution's bias after it, where quantizers would round once more."""
    x, y = layer.inputs
    conv = x.producer("Conv", "ConvTranspose")
    is_alone = len(layer.node.input_value(0).get_target_inputs()) == 1
    if conv and is_alone and len(conv.inputs) == 2 and y.is_constant:
        per_channel = [x.fixed(1), *[1] * (x.rank - 2)]
        if y.shape in (per_channel, [1, *per_channel]):
            return b.op(conv.op, *conv.inputs, y.value.ravel(), **conv.attrs)
    return x + y


@translates("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot")
def bitwise(layer: Layer, b: Emitter) -> Tensor:
    if layer.inputs[0].kind != "b":
        raise CannotRewrite("it works on integers")
    return b.op(layer.type.removeprefix("Bitwise"), *layer.inputs)


@translates("NotEqual")
def not_equal(layer: Layer, b: Emitter) -> Tensor:
    return b.op("Not", b.op("Equal", *layer.inputs))


@translates("Divide")
def divide(layer: Layer, b: Emitter) -> Tensor:
    """Integers round down, as in Python, unless the layer says otherwise."""
    x, y = layer.inputs
    return (x - b.op("Mod", x, y)) / y if x.kind == "i" and layer["m_pythondiv"] is not False else x / y


@translates("Mod")
def mod(layer: Layer, b: Emitter) -> Tensor:
    return b.op("Mod", *layer.inputs, fmod=1)


@translates("FloorMod")
def floor_mod(layer: Layer, b: Emitter) -> Tensor:
    x, y = layer.inputs
    return x - b.op("Floor", x / y) * y if x.kind == "f" else b.op("Mod", x, y)


@translates("SquaredDifference")
def squared_difference(layer: Layer, b: Emitter) -> Tensor:
    difference = b.op("Sub", *layer.inputs)
    return difference * difference


@translates("Convert", "ConvertLike")
def convert(layer: Layer, b: Emitter) -> Tensor:
    kind = layer.node.get_output_element_type(0)
    return b.cast(layer.inputs[0], np.float32 if kind.is_real() else kind.to_dtype())


@translates("Round")
def round_(layer: Layer, b: Emitter) -> Tensor:
    x = layer.inputs[0]
    if x.kind != "f":
        return x
    if layer["mode"] == "half_to_even":
        return b.op("Round", x)
    return b.op("Sign", x) * b.op("Floor", b.op("Abs", x) + 0.5)


@translates("Clamp")
def clamp(layer: Layer, b: Emitter) -> Tensor:
    x = layer.inputs[0]
    limits = np.finfo(x.elem_type) if x.kind == "f" else np.iinfo(x.elem_type)
    return b.op("Clip", x, max(layer["min"], float(limits.min)), min(layer["max"], int(limits.max)))


@translates("Elu")
def elu(layer: Layer, b: Emitter) -> Tensor:
    return b.op("Elu", layer.inputs[0], alpha=float(layer["alpha"]))


@translates("Selu")
def selu(layer: Layer, b: Emitter) -> Tensor:
    return b.op("Selu", layer.inputs[0], alpha=layer.number(1, "alpha"), gamma=layer.number(2, "lambda"))


@translates("HSigmoid", "HardSigmoid")
def hard_sigmoid(layer: Layer, b: Emitter) -> Tensor:
    alpha, beta = (layer.number(1, "alpha"), layer.number(2, "beta")) if layer.input(1) else (1 / 6, 0.5)
    return b.op("HardSigmoid", layer.inputs[0], alpha=alpha, beta=beta)


@translates("Gelu")
def gelu(layer: Layer, b: Emitter) -> Tensor:
    x = layer.inputs[0]
    if str(layer["approximation_mode"]).lower() == "tanh":
        return x * (b.op("Tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1.0) * 0.5
    return x * (b.op("Erf", x / math.sqrt(2)) + 1.0) * 0.5


@translates("Mish")
def mish(layer: Layer, b: Emitter) -> Tensor:
    return layer.inputs[0] * b.op("Tanh", b.op("Softplus", layer.inputs[0]))


@translates("Swish")
def swish(layer: Layer, b: Emitter) -> Tensor:
    x, beta = layer.inputs[0], layer.input(1)
    return x * b.op("Sigmoid", x * beta if beta and beta.scalar != 1 else x)


@translates("PRelu")
def prelu(layer: Layer, b: Emitter) -> Tensor:
    """A vector of slopes is for the second axis, if it fits that."""
    x, slope = layer.inputs
    if slope.scalar is not None:
        return b.op("LeakyRelu", x, alpha=float(slope.scalar))
    if slope.rank == 1 and x.rank > 2 and slope.fixed(0) == x.fixed(1):
        slope = b.reshape(slope, [-1, *[1] * (x.rank - 2)])
    return b.op("PRelu", x, slope)


@translates("FakeQuantize")
def fake_quantize(layer: Layer, b: Emitter) -> Tensor:
    """A pair of QuantizeLinear and DequantizeLinear where those can say it, and otherwise arithmetic."""
    x, low, high, out_low, out_high = layer.inputs
    steps = float(layer["levels"] - 1)
    ends = [each.scalar for each in layer.inputs[1:]]
    if not x.is_constant and layer["levels"] == BYTE_LEVELS and None not in ends and ends[:2] == ends[2:]:
        scale = (ends[1] - ends[0]) / steps
        zero = -ends[0] / scale if scale > 0 else -1
        # Ends that were saved as float16 miss the zero point by up to a sixteenth of a step.
        if 0 <= round(zero) <= steps and abs(zero - round(zero)) < 0.1:
            grid = np.float32(scale), np.uint8(round(zero))
            return b.op("DequantizeLinear", b.op("QuantizeLinear", x, *grid), *grid)
    width = high - low
    share = (x - low) / b.op("Where", b.op("Equal", width, 0.0), 1e-12, width)
    return b.op("Round", b.op("Clip", share, 0.0, 1.0) * steps) * ((out_high - out_low) / steps) + out_low
