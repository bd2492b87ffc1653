"""Operators of two or three tensors, which are broadcast, and the matrix products."""

from collections.abc import Callable

import numpy as np

from modelbuild.targets.myriad.emulator import stage_types
from modelbuild.targets.myriad.emulator.call import LAST, Call, known, same_shape, stage
from modelbuild.targets.myriad.emulator.stages.activation import leaky


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


_OPERATORS: dict[str, Callable[..., np.ndarray]] = {
    "Sum": np.add,
    "Prod": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
    "Div": _divide,
    "Squared_diff": lambda a, b: np.square(a - b),
    "Pow": np.power,
    "Floor_mod": np.mod,
    "Equal": np.equal,
    "Not_equal": np.not_equal,
    "Greater": np.greater,
    "Greater_equal": np.greater_equal,
    "Less": np.less,
    "Less_equal": np.less_equal,
    "Logical_AND": np.logical_and,
    "Logical_OR": np.logical_or,
    "Logical_XOR": np.logical_xor,
    "Logical_NOT": np.logical_not,
    "Select": np.where,
}


@stage("Logical_NOT", "[hi][hi]--", "iiiiii")
@stage("Select", r"[hi]([hi])\1\1", "iiiiii")
@stage(" ".join(_OPERATORS), r"([hi])[hi]\1-", "iiiiii")
def elementwise(call: Call, *words: int) -> None:
    """Two coefficients, the type of an activation that follows or -1, its slope, and its two limits."""
    numbers = np.array(words, np.int32)
    first, second, _, slope, low, high = numbers.view(call.read(0).dtype).tolist()
    operands = [_operand(call, index) for index in (0, 2, 3) if not call.buffers[index].is_unused]
    shape = call.shape(1)
    same_shape(np.broadcast_shapes(shape, *(operand.shape for operand in operands)), shape)
    if (first, second) != (1, 1):
        known(call.stage.type == "Sum", "coefficients")
        operands = [
            x if factor == 1 else x * factor for x, factor in zip(operands, (first, second), strict=True)
        ]
    result = _OPERATORS[call.stage.type](*operands)
    if words[2] != -1:
        activation = stage_types.name(words[2])
        known(activation in ("Relu", "LeakyRelu", "Clamp"), f"the activation {activation}")
        result = np.clip(result, low, high) if activation == "Clamp" else leaky(result, slope)
    call.write(1, np.broadcast_to(result, shape))


def _operand(call: Call, index: int) -> np.ndarray:
    """Shaped to meet the stored output.

    The compiler does not reorder an operand of lower rank. The firmware may align it with the output's
    innermost stored dimensions or with the model's last, so it is known only where both come to the same.
    """
    output, stored = call.buffers[1], call.read(index)
    if call.buffers[index].order == output.order or stored.size == 1:
        return stored.reshape(()) if stored.ndim > len(output.order) else stored
    missing = (None,) * (len(output.order) - stored.ndim)
    by_storage = stored[missing]
    by_model = call.planar(index)[missing].transpose(np.argsort(output.planar_axes))
    known(
        by_model.shape == by_storage.shape and np.array_equal(by_model, by_storage, equal_nan=True),
        f"an operand of {list(call.planar(index).shape)} against data stored as {list(call.shape(1))}",
    )
    return by_storage


@stage("GEMM", "hhhh?", "ffiii", outputs=LAST)
def gemm(call: Call, alpha: float, beta: float, has_c: int, transpose_a: int, transpose_b: int) -> None:
    """The buffers are A, B, perhaps C, and the output."""
    known(has_c == len(call.buffers) - 3, "a third input that its parameters do not announce")
    a, b = call.planar(0), call.planar(1)
    a, b = (np.swapaxes(x, -1, -2) if flag else x for x, flag in ((a, transpose_a), (b, transpose_b)))
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    same_shape(shape, call.planar(-1).shape)
    result = a @ b
    if alpha != 1:
        result *= alpha
    if has_c:
        result += beta * call.planar(2)
    call.write_planar(-1, result)


@stage("FC", "hhh")
def fully_connected(call: Call) -> None:
    """The weights are [H * W][input channel][output channel]."""
    x = call.image(0)
    rows = x.transpose(0, 2, 3, 1).reshape(len(x), -1)
    weights = call.read(2).reshape(rows.shape[1], -1)
    same_shape((len(rows), weights.shape[1], 1, 1), call.image_shape(1))
    call.write_image(1, (rows @ weights)[..., None, None])
