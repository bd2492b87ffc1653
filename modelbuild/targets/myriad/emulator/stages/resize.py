"""Resizing. A blob keeps only the two sizes, so the scale is their ratio."""

import numpy as np

from modelbuild.targets.myriad.emulator.call import Call, affordable, choice, known, stage

_HALF_PIXEL, _PYTORCH, _ASYMMETRIC, _TENSORFLOW, _CORNERS = range(5)


def _coordinates(size: int, resized: int, mode: int) -> np.ndarray:
    """Where in the input each output pixel lies."""
    known(size and resized, "an empty image")
    at, scale = np.arange(resized, dtype=np.float32), np.float32(resized) / np.float32(size)
    centred = (at + 0.5) / scale - 0.5
    by_mode = {
        _HALF_PIXEL: centred,
        _PYTORCH: centred if resized > 1 else at,
        _ASYMMETRIC: at / scale,
        _TENSORFLOW: (at + 0.5) / scale,
        _CORNERS: at * (size - 1) / max(resized - 1, 1),
    }
    known(mode in by_mode, f"the coordinate mode {mode}")
    return by_mode[mode]


def _sizes(call: Call) -> list[tuple[int, int, int]]:
    """The axis, its size, and its new size, for the height and the width."""
    before, after = call.image_shape(0), call.image_shape(1)
    known(before[:2] == after[:2], "a change in the batch or the channels")
    affordable((*after[:3], before[3]))
    return [(axis, before[axis], after[axis]) for axis in (2, 3)]


@stage("Interp", "hh", "iII")
def linear(call: Call, aligns_corners: int, kind: int, mode: int) -> None:
    known(kind in (1, 3), f"the interpolation {kind}")
    x = call.image(0)
    for axis, size, resized in _sizes(call):
        at = np.clip(_coordinates(size, resized, _CORNERS if aligns_corners else mode), 0, size - 1)
        low = at.astype(np.intp)
        share = (at - np.floor(at)).reshape([-1] + [1] * (3 - axis))
        x = x.take(low, axis) * (1 - share) + x.take(np.minimum(low + 1, size - 1), axis) * share
    call.write_image(1, x)


@stage("Resample", "hh", "ifIII")
def nearest(call: Call, antialias: int, _factor: float, kind: int, mode: int, rounding: int) -> None:
    known(kind == 0 and not antialias, "anything but the nearest value")
    x = call.image(0)
    for axis, size, resized in _sizes(call):
        at = _coordinates(size, resized, mode)
        simple = np.ceil(at) if resized < size else np.trunc(at)
        options = (np.ceil(at - 0.5), np.floor(at + 0.5), np.floor(at), np.ceil(at), simple)
        x = x.take(np.clip(choice(options, rounding, "the rounding"), 0, size - 1).astype(np.intp), axis)
    call.write_image(1, x, moved=True)
