"""Functions of one tensor, some with a scale or a bias for each channel."""

from collections.abc import Callable

import numpy as np

from modelbuild.targets.myriad.emulator import kernels
from modelbuild.targets.myriad.emulator.buffers import C
from modelbuild.targets.myriad.emulator.call import Call, choice, known, stage


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def leaky(x: np.ndarray, slope: float | np.ndarray) -> np.ndarray:
    positive = np.maximum(x, 0)
    return positive + np.minimum(x, 0) * slope if np.any(slope) else positive


_PLAIN: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Sigmoid": _sigmoid,
    "Tanh": np.tanh,
    "Log": np.log,
    "Exp": np.exp,
    "Floor": np.floor,
    "Ceiling": np.ceil,
    "Erf": lambda x: kernels.operator("Erf", x),
    "Gelu": lambda x: kernels.operator("Gelu", x),
    "HSwish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "SoftPlus": _softplus,
    "Mish": lambda x: x * np.tanh(_softplus(x)),
}


@stage(" ".join(_PLAIN), "hh")
def plain(call: Call) -> None:
    call.write_planar(1, _PLAIN[call.stage.type](call.read(0)).transpose(call.buffers[0].planar_axes))


def _along_channels(call: Call, index: int) -> np.ndarray:
    """A vector, shaped to meet the channels of the planar input."""
    buffer, vector = call.buffers[0], call.read(index).ravel()
    known(C in buffer.order, "data with no channels")
    axis = buffer.planar_axes.index(buffer.order.index(C))
    channels = call.planar(0).shape[axis]
    known(vector.size >= channels, f"{vector.size} values for {channels} channels")
    return vector[:channels].reshape([-1] + [1] * (len(buffer.order) - 1 - axis))


@stage("Relu LeakyRelu BiasRelu BiasLeakyRelu", "hhh?", "If")
def relu(call: Call, has_bias: int, slope: float) -> None:
    known(has_bias == len(call.buffers) - 2, "a bias that its parameters do not announce")
    x = call.planar(0)
    call.write_planar(
        1, leaky(x + _along_channels(call, 2) if has_bias else x, slope), moved=not (has_bias or slope)
    )


@stage("PRelu", "hhh")
def prelu(call: Call) -> None:
    call.write_planar(1, leaky(call.planar(0), _along_channels(call, 2)))


@stage("Bias", "hhh")
def bias(call: Call) -> None:
    call.write_planar(1, call.planar(0) + _along_channels(call, 2))


@stage("Scale", "hhh")
def scale(call: Call) -> None:
    call.write_planar(1, call.planar(0) * _along_channels(call, 2))


@stage("ScaleShift", "hhhh")
def scale_shift(call: Call) -> None:
    call.write_planar(1, call.planar(0) * _along_channels(call, 2) + _along_channels(call, 3))


@stage("Power", "hh", "fff")
def power(call: Call, shift: float, factor: float, exponent: float) -> None:
    is_exact = (shift, abs(factor), exponent) == (0, 1, 1)
    base = call.planar(0) if factor == 1 else call.planar(0) * factor
    base = base + shift if shift else base
    call.write_planar(1, base if exponent == 1 else base**exponent, moved=is_exact)


@stage("Clamp", "hh", "ff")
def clamp(call: Call, low: float, high: float) -> None:
    call.write_planar(1, np.clip(call.planar(0), low, high))


@stage("Elu", "hh", "f")
def elu(call: Call, alpha: float) -> None:
    x = call.planar(0)
    call.write_planar(1, np.where(x < 0, alpha * np.expm1(x), x))


@stage("Swish", "hh", "f")
def swish(call: Call, beta: float) -> None:
    x = call.planar(0)
    call.write_planar(1, x / (1 + np.exp(x * -beta)))


@stage("Round", "hh", "i")
def round_(call: Call, mode: int) -> None:
    """Halves go to the even neighbour, or away from zero."""
    x = call.planar(0)
    call.write_planar(1, choice((np.rint(x), np.trunc(x + np.copysign(0.5, x))), mode, "the rounding mode"))


@stage("Convert", "[hfib][hfib]", "ffii")
def convert(call: Call, factor: float, shift: float, _from_detections: int, _has_batch: int) -> None:
    """A float becomes an integer by truncation, which is an assumption."""
    x = call.planar(0)
    call.write_planar(1, x if (factor, shift) == (1, 0) else x.astype(np.float32) * factor + shift)
