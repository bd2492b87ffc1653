"""Pooling on the shaves."""

import math

import numpy as np

from modelbuild.targets.myriad.emulator.call import Call, known, same_shape, stage
from modelbuild.targets.myriad.emulator.stages.window import Window


@stage("MaxPool AvgPool", "hh", "IIIIIII")
def pool(
    call: Call, width: int, height: int, step_x: int, step_y: int, left: int, top: int, excludes: int
) -> None:
    x, shape = call.image(0), call.image_shape(1)
    same_shape(x.shape[:2], shape[:2])
    window = Window((height, width), (step_y, step_x), (top, left), shape[2:])
    if call.stage.type == "MaxPool":
        call.write_image(1, window.reduce(x, np.maximum, -np.inf), moved=True)
    else:
        # As in the reference of Intel's device tests: with no padding before, none is counted.
        call.write_image(1, _average(x, window, bool(excludes) or not any(window.before)))


@stage("GlobalMaxPool", "hh", "IIIIIII")
def global_max_pool(call: Call, *_: int) -> None:
    call.write_image(1, call.image(0).max(axis=(2, 3), keepdims=True), moved=True)


@stage("PoolND", "hh", "I" * 20)
def pool_3d(call: Call, *words: int) -> None:
    """Four lists, each a count and then x, y, z; whether interleaved; the method; rounding; exclusion."""
    kernel, before, after, strides = (words[at + 3 : at : -1] for at in range(0, 16, 4))
    _, method, _, excludes = words[16:]
    known(words[:16:4] == (3, 3, 3, 3) and method in (1, 2), "these parameters")
    x, shape = call.planar(0), call.planar(1).shape
    same_shape(x.shape[:2], shape[:2])
    window = Window(kernel, strides, before, shape[2:], (1, 1, 1))
    if method == 1:
        call.write_planar(1, window.reduce(x, np.maximum, -np.inf), moved=True)
        return
    overhangs = any(needed > given for needed, given in zip(window.after(x), after, strict=True))
    known(excludes or not overhangs, "an average that counts its padding, and reaches beyond that padding")
    call.write_planar(1, _average(x, window, bool(excludes)))


def _average(x: np.ndarray, window: Window, excludes_padding: bool) -> np.ndarray:
    ones = np.ones((1, 1, *x.shape[2:]), np.float32)
    count = window.reduce(ones, np.add, 0) if excludes_padding else math.prod(window.kernel)
    return window.reduce(x, np.add, 0) / count
