"""Sliding windows, for convolution and pooling. Arrays are [batch, channel, *space]."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from modelbuild.targets.myriad.emulator.call import affordable, known

_PATCH_ELEMENTS = 1 << 20
"""A convolution gathers this much of its input at a time, so that it stays in the CPU's cache."""


@dataclass(frozen=True)
class Window:
    """No stage stores its padding on the far sides: that follows from the size of the output."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    before: tuple[int, ...]
    output: tuple[int, ...]
    dilations: tuple[int, ...] = (1, 1)

    def __post_init__(self) -> None:
        known(min(*self.kernel, *self.strides, *self.dilations) > 0, "a kernel, stride or dilation of 0")
        affordable(self.span)

    @property
    def span(self) -> list[int]:
        """The size of the padded input that the windows cover."""
        sizes = zip(self.output, self.strides, self.kernel, self.dilations, strict=True)
        return [(size - 1) * stride + (kernel - 1) * dilation + 1 for size, stride, kernel, dilation in sizes]

    def after(self, x: np.ndarray) -> list[int]:
        sizes = zip(self.span, self.before, x.shape[2:], strict=True)
        return [max(span - before - size, 0) for span, before, size in sizes]

    def view(self, x: np.ndarray, fill: float) -> np.ndarray:
        """[batch, channel, *kernel, *output]"""
        if any(self.before) or any(self.after(x)):
            sizes = list(zip(self.before, x.shape[2:], self.after(x), strict=True))
            shape = (*x.shape[:2], *map(sum, sizes))
            affordable(shape)
            inner, x = x, np.full(shape, fill, np.float32)
            middle = [slice(before, before + size) for before, size, _ in sizes]
            x[:, :, *middle] = inner
        steps = x.strides[2:]
        strides = (
            *x.strides[:2],
            *(step * dilation for step, dilation in zip(steps, self.dilations, strict=True)),
            *(step * stride for step, stride in zip(steps, self.strides, strict=True)),
        )
        return as_strided(x, (*x.shape[:2], *self.kernel, *self.output), strides, writeable=False)

    def taps(self, x: np.ndarray, fill: float) -> Iterator[np.ndarray]:
        """For each place in the kernel, the values that it meets."""
        windows = np.moveaxis(self.view(x, fill), (0, 1), (x.ndim - 2, x.ndim - 1))
        for place in itertools.product(*map(range, self.kernel)):
            yield windows[place]

    def reduce(self, x: np.ndarray, function: np.ufunc, fill: float) -> np.ndarray:
        if math.prod(self.kernel) > math.prod(self.output):
            return function.reduce(self.view(x, fill), axis=tuple(range(2, x.ndim)))
        taps = self.taps(x, fill)
        result = next(taps).copy()
        for tap in taps:
            function(result, tap, out=result)
        return result

    def convolve(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`weights` is [output channel, input channel * kernel]."""
        channels, depth = weights.shape
        rows, row = self.output[0], math.prod(self.output[1:])
        affordable((len(x), channels, rows, row))
        affordable((depth, row))
        result = np.empty((len(x), channels, rows * row), np.float32)
        step = max(_PATCH_ELEMENTS // max(depth * row, 1), 256 // max(row, 1), 1)
        leading = (slice(None),) * (1 + len(self.kernel))
        for windows, image in zip(self.view(x, 0), result, strict=True):
            for top in range(0, rows, step):
                part = image[:, top * row : (top + step) * row]
                patches = windows[*leading, top : top + step].reshape(depth, part.shape[1])
                np.matmul(weights, patches, out=part)
        return result.reshape(len(x), channels, *self.output)

    def convolve_depthwise(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`weights` is [kernel, channel]."""
        result = np.zeros((*x.shape[:2], *self.output), np.float32)
        for tap, factors in zip(self.taps(x, 0), weights, strict=True):
            result += tap * factors[:, None, None]
        return result
