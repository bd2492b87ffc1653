"""Reductions, and TopK."""

import math

import numpy as np

from modelbuild.targets.myriad.emulator.call import Call, choice, known, stage

_REDUCTIONS: dict[str, np.ufunc] = {
    "ReduceMin": np.minimum,
    "ReduceMax": np.maximum,
    "ReduceSum": np.add,
    "ReduceMean": np.add,
}


@stage(" ".join(_REDUCTIONS), r"([hi])\1i", "i")
def reduce(call: Call, _keeps_dimensions: int) -> None:
    """The third buffer has the axes. The output has an order of its own."""
    x, function = call.read(0), _REDUCTIONS[call.stage.type]
    axes = tuple(call.axis(0, axis) for axis in call.read(2).ravel()[: x.ndim + 1].tolist())
    known(x.size or function is np.add, "the extreme of no values")
    result = function.reduce(x, axes, np.float64 if function is np.add else None, keepdims=True)
    if call.stage.type == "ReduceMean":
        result /= math.prod(x.shape[axis] for axis in axes)
    call.write_planar(1, result.transpose(call.buffers[0].planar_axes).reshape(call.planar(1).shape))


@stage("TopK", "hi(hi|h|i)", "iiiii", outputs=slice(2, None))
def top_k(call: Call, axis: int, mode: int, order: int, has_values: int, has_indices: int) -> None:
    """The buffers are the input, k, and the outputs. Of equal values the first wins, by assumption."""
    known(has_values + has_indices == len(call.buffers) - 2, "outputs that its parameters do not announce")
    x, axis, k = call.read(0), call.axis(0, axis), call.read(1).item()
    keys = x * choice((-1, 1), mode, "the mode")
    if k == 1 and x.size:
        indices = keys.argmin(axis, keepdims=True)
    else:
        indices = keys.argsort(axis, kind="stable")[(slice(None),) * axis + (slice(k),)]
    if choice((False, False, True), order, "the sorting"):
        indices = np.sort(indices, axis)
    if has_values:
        call.write(2, np.take_along_axis(x, indices, axis), moved=True)
    if has_indices:
        call.write(-1, indices)
