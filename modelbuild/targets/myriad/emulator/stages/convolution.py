"""Convolutions on the shaves. The bias is a stage of its own. K stands for the kernel's rows and columns."""

import numpy as np

from modelbuild.targets.myriad.emulator.buffers import C
from modelbuild.targets.myriad.emulator.call import Call, affordable, known, same_shape, stage
from modelbuild.targets.myriad.emulator.stages.window import Window


def _window(call: Call, *words: int) -> Window:
    """From pairs of x and y: the kernel, the stride, the padding before, and the dilation."""
    kernel, strides, before, dilations = ((y, x) for x, y in zip(words[::2], words[1::2], strict=True))
    return Window(kernel, strides, before, call.image_shape(1)[2:], dilations)


def _is_interleaved(call: Call) -> bool:
    return call.buffers[0].order[-1] == C


@stage("Conv Im2ColConvolution", "hhh[bh]?", "IIIIIIII")
def convolution(call: Call, *words: int) -> None:
    """No flag gives the weights' layout: the compiler chooses it by the rules repeated here."""
    window, x = _window(call, *words), call.image(0)
    (height, width), inputs, outputs = window.kernel, x.shape[1], call.image_shape(1)[1]
    stored = call.read(2)
    if call.stage.type == "Im2ColConvolution":
        weights = stored.reshape(outputs, height * width, inputs).transpose(0, 2, 1)
    elif _is_interleaved(call) and width in (3, 5, 7, 9, 11) and height > 1 and inputs * outputs <= 256:
        weights = stored.reshape(height * width, inputs, outputs).transpose(2, 1, 0)
    else:
        weights = stored.reshape(height * width, outputs, inputs).transpose(1, 2, 0)
    call.write_image(1, window.convolve(x, weights.reshape(outputs, -1)))


@stage("DepthConv", "hhh", "IIIIIIII")
def depthwise(call: Call, *words: int) -> None:
    """The weights are [K][channel]."""
    window, x = _window(call, *words), call.image(0)
    same_shape(x.shape[:2], call.image_shape(1)[:2])
    weights = call.read(2).reshape(window.kernel[0] * window.kernel[1], x.shape[1])
    call.write_image(1, window.convolve_depthwise(x, weights))


@stage("Deconvolution DepthDeconv", "hhh[bh]?", "IIIIII")
def transposed(call: Call, width: int, height: int, step_x: int, step_y: int, left: int, top: int) -> None:
    """A convolution over the input with zeros between its values. The weights are mirrored already."""
    x, shape, stored = call.image(0), call.image_shape(1), call.read(2)
    spread = _spread(x, (1, step_y, step_x), (0, height - 1, width - 1), (0, 0, 0))[:, :, top:, left:]
    window = Window((height, width), (1, 1), (0, 0), shape[2:])
    if call.stage.type == "Deconvolution":
        weights = stored.reshape(height * width, shape[1], x.shape[1]).transpose(1, 2, 0)
        call.write_image(1, window.convolve(spread, weights.reshape(shape[1], -1)))
        return
    same_shape(x.shape[:2], shape[:2])
    taps = stored.reshape(-1, shape[1]) if _is_interleaved(call) else stored.reshape(shape[1], -1).T
    call.write_image(1, window.convolve_depthwise(spread, taps))


@stage("Upsampling", "hh", "iiiiiiiii")
def upsampling(call: Call, *words: int) -> None:
    """Inserts zeros, so that the hardware can do a transposed convolution: steps, then pairs of pads."""
    steps, before, after = words[2::-1], words[7:2:-2], words[8:2:-2]
    call.write_image(1, _spread(call.image(0), steps, before, after), moved=True)


def _spread(
    x: np.ndarray, steps: tuple[int, ...], before: tuple[int, ...], after: tuple[int, ...]
) -> np.ndarray:
    known(min(steps) > 0 and min(*before, *after) >= 0, "a negative padding, or a stride of 0")
    inner = [
        slice(start, start + (size - 1) * step + 1, step)
        for size, step, start in zip(x.shape[1:], steps, before, strict=True)
    ]
    shape = (len(x), *(part.stop + rest for part, rest in zip(inner, after, strict=True)))
    affordable(shape)
    result = np.zeros(shape, np.float32)
    result[:, *inner] = x
    return result
