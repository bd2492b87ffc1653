"""The convolution engine: a convolution, perhaps followed by a max pool, or a pool alone.

A stage says whether it pads, but not by how much: half the kernel above and on the left.
Large layers are cut into tiles with surplus rows, which later stages skip. That needs no code.
"""

import math

import numpy as np

from modelbuild.targets.myriad.emulator import stage_types
from modelbuild.targets.myriad.emulator.call import Call, known, same_shape, stage
from modelbuild.targets.myriad.emulator.reader import POOL, HardwareOperation
from modelbuild.targets.myriad.emulator.stages.window import Window

_RIGHT, _BOTTOM, _TOP, _LEFT = 1, 2, 4, 8


@stage(stage_types.HARDWARE, "h{2,5}")
def hardware(call: Call) -> None:
    operation, channels = _merged(call.stage.operations)
    source, target, weights, biases, scales = operation.operands
    known(min(source, target) >= 0 and (weights < 0) == (operation.kind == POOL), "these operands")
    x, shape = call.image(source), call.image_shape(target)
    if operation.kind == POOL:
        same_shape(x.shape[:2], shape[:2])
        known(channels == shape[0] * shape[1], f"a pool over {channels} of {shape[0] * shape[1]} channels")
        result = _pool(x, operation, shape[2:])
    else:
        known(shape[0] == 1 and channels == shape[1], f"{channels} channels for an output of {list(shape)}")
        result = _convolve(call, x, operation, shape)
    if biases >= 0:
        result += call.read(biases).ravel()[:channels, None, None]
    if operation.relu:
        _rectify(result, *operation.relu)
    if scales >= 0:
        result *= call.read(scales).ravel()[:channels, None, None]
    if operation.ceiling is not None:
        np.clip(result, 0, operation.ceiling, out=result)
    if operation.pool != (1, 1):
        result = Window(operation.pool, operation.pool, (0, 0), shape[2:]).reduce(result, np.maximum, 0)
    call.write_image(target, result)


def _merged(operations: tuple[HardwareOperation, ...]) -> tuple[HardwareOperation, int]:
    """A stage's operations differ only in their channels. Return one, and the count of all channels."""
    known(operations, "no operation")
    done = 0
    for operation in operations:
        known(operation == operations[0] and operation.channels.start == done, "operations that differ")
        done = operation.channels.stop
    return operations[0], done


def _rectify(values: np.ndarray, threshold: int, below: int, above: int) -> None:
    """A leaky slope of 0.1 is stored as the factors 1 and 10, with a scale of 0.1."""
    known(threshold == 0, f"a ReLU with the threshold {threshold}")
    negative = np.minimum(values, 0) * below if below else None
    np.maximum(values, 0, out=values)
    if above != 1:
        values *= above
    if negative is not None:
        values += negative


def _half_kernel(operation: HardwareOperation) -> tuple[int, ...]:
    return tuple(0 if operation.pad_bits is None else size // 2 for size in operation.kernel)


def _convolve(call: Call, x: np.ndarray, operation: HardwareOperation, shape: tuple[int, ...]) -> np.ndarray:
    known(not operation.pad_bits, "a convolution that repeats its edges")
    size = tuple(size * pool for size, pool in zip(shape[2:], operation.pool, strict=True))
    window = Window(operation.kernel, (operation.stride,) * 2, _half_kernel(operation), size)
    known(operation.pad_bits is not None or not any(window.after(x)), "a window beyond an unpadded input")
    weights = call.memory.decoded(call.buffers[operation.operands[2]], _weights)
    _, used, taps = weights.shape
    known(taps == math.prod(operation.kernel) and used <= x.shape[1], "weights that do not fit the input")
    return window.convolve(x[:, :used], weights[: shape[1]].reshape(shape[1], used * taps))


def _weights(stored: np.ndarray) -> np.ndarray:
    """[output channel / 8][input channel][kernel][8] as [output channel][input channel][kernel].

    Input channels that were added for alignment are never written. Their weights are 0, and are dropped.
    """
    groups, used, taps, lanes = stored.shape
    while used > 1 and not stored[:, used - 1].any():
        used -= 1
    return np.ascontiguousarray(stored[:, :used].transpose(0, 3, 1, 2)).reshape(groups * lanes, used, taps)


def _pool(x: np.ndarray, operation: HardwareOperation, size: tuple[int, ...]) -> np.ndarray:
    strides, bits = (operation.stride,) * 2, operation.pad_bits or 0
    top, left = _half_kernel(operation)
    if operation.is_average:
        window = Window(operation.kernel, strides, (top, left), size)
        # Pools that are padded on different sides compile to the same bytes. Intel tests those that are
        # padded on all sides, which give this size.
        all_sides = tuple(-(-length // operation.stride) for length in x.shape[2:])
        is_known = not any(window.after(x)) if operation.pad_bits is None else size == all_sides
        known(is_known and not bits, "an average pool that is not padded on all sides alike")
        return window.reduce(x, np.add, 0) / math.prod(operation.kernel)
    window = Window(operation.kernel, strides, (top if bits & _TOP else 0, left if bits & _LEFT else 0), size)
    below, beside = window.after(x)
    known((bits & _BOTTOM or not below) and (bits & _RIGHT or not beside), "a window beyond an unpadded side")
    return window.reduce(x, np.maximum, -np.inf)
