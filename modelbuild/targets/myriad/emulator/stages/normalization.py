"""Softmax and the norms."""

import numpy as np

from modelbuild.targets.myriad.emulator.call import Call, known, stage
from modelbuild.targets.myriad.emulator.stages.window import Window


@stage("SoftMax", "hh", "i")
def softmax(call: Call, axis: int) -> None:
    x, axis = call.read(0), call.axis(0, axis)
    result = x - x.max(axis, keepdims=True, initial=-np.inf)
    np.exp(result, out=result)
    result /= result.sum(axis, keepdims=True)
    call.write(1, result)


@stage("MVN", "hh", "iiif", "iif")
def mean_variance(call: Call, divides: int, across_channels: int, *rest: float) -> None:
    """Epsilon is added after the root. Release 2021.4.0 has no word for normalising the width alone."""
    *across_width, epsilon = rest
    axes = (3,) if any(across_width) else (1, 2, 3) if across_channels else (2, 3)
    x = call.image(0)
    known(x.size, "the mean of no values")
    result = x - x.mean(axes, keepdims=True, dtype=np.float64).astype(np.float32)
    if divides:
        variance = np.square(result).mean(axes, keepdims=True, dtype=np.float64)
        result /= (np.sqrt(variance) + epsilon).astype(np.float32)
    call.write_image(1, result)


@stage("Normalize", "hhh", "iif")
def normalize(call: Call, across_space: int, is_shared: int, epsilon: float) -> None:
    """Epsilon is added before the root. The third buffer has a scale for each channel, or one for all."""
    x, scales = call.image(0), call.read(2).ravel()
    squares = np.square(x).sum((1, 2, 3) if across_space else 1, keepdims=True)
    result = x / np.sqrt(squares + epsilon)
    result *= scales[: 1 if is_shared else x.shape[1], None, None]
    call.write_image(1, result)


@stage("LRN", "hh", "Ieeee")
def local_response(call: Call, size: int, bias: float, alpha: float, beta: float, _: float) -> None:
    known(size % 2, "an even size")
    x = call.image(0)
    window = Window((size, 1, 1), (1, 1, 1), (size // 2, 0, 0), x.shape[1:], (1, 1, 1))
    squares = window.reduce(np.square(x)[:, None], np.add, 0)[:, 0]
    call.write_image(1, x / (bias + alpha / size * squares) ** beta)
