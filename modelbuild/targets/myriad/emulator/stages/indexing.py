"""Stages that pick or place values by index. What the firmware does with one out of range is unknown."""

import math

import numpy as np

from modelbuild.targets.myriad.emulator.call import Call, known, same_shape, stage


def _checked(indices: np.ndarray, size: int | tuple[int, ...]) -> np.ndarray:
    outside = ~((indices >= 0) & (indices < size))
    if outside.any():
        known(False, f"the index {indices[outside][0]}, where the size is {size}")
    return indices.astype(np.intp)


def _write_reshaped(call: Call, values: np.ndarray) -> None:
    """A blob has no scalars, so a result may have more or fewer dimensions of 1 than its buffer."""
    call.write_planar(1, values.reshape(call.planar(1).shape), moved=True)


@stage("Gather", r"([^-])\1[ih]", "i")
def gather(call: Call, axis: int) -> None:
    x, indices, axis = call.read(0), call.read(2), call.axis(0, axis)
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    same_shape([size for size in shape if size != 1], [size for size in call.shape(1) if size != 1])
    _write_reshaped(call, np.take(x, _checked(indices, x.shape[axis]), axis))


@stage("GatherElements", r"([^-])\1ii?", "ii")
def gather_elements(call: Call, axis: int, by_rows: int) -> None:
    """This axis counts from the outermost."""
    known(not by_rows, "a gather by rows")
    x, indices = call.read(0), call.read(2)
    same_shape(indices.shape, call.shape(1))
    call.write(1, x[_places(x, indices, axis)], moved=True)


@stage("ScatterElementsUpdate", r"([^-])\1i\1i")
def scatter_elements(call: Call) -> None:
    """After the output come the indices, the updates and the axis."""
    result = call.planar(0).copy()
    result[_places(result, call.planar(2), call.read(4).item())] = call.planar(3)
    call.write_planar(1, result, moved=True)


def _places(x: np.ndarray, indices: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    places: list[np.ndarray] = list(np.indices(indices.shape, sparse=True))
    places[axis] = _checked(indices, x.shape[axis])
    return tuple(places)


@stage("GatherND", r"([^-])\1i", "I")
def gather_nd(call: Call, batch_rank: int) -> None:
    x, indices = call.planar(0), call.planar(2)
    batch, depth = math.prod(x.shape[:batch_rank]), indices.shape[-1]
    x = x.reshape(batch, *x.shape[batch_rank:])
    count = math.prod(indices.shape[batch_rank:-1])
    indices = _checked(indices, x.shape[1 : 1 + depth]).reshape(batch, count, depth)
    same_shape([batch * count * math.prod(x.shape[1 + depth :])], [math.prod(call.shape(1))])
    _write_reshaped(call, x[np.arange(batch)[:, None], *np.moveaxis(indices, -1, 0)])


@stage("OneHot", "ih", "iIff")
def one_hot(call: Call, axis: int, depth: int, on: float, off: float) -> None:
    shape, axis = call.shape(1), call.axis(1, axis)
    same_shape([depth], [shape[axis]])
    indices = call.read(0).reshape(*shape[:axis], 1, *shape[axis + 1 :])
    classes = np.arange(depth).reshape([-1] + [1] * (len(shape) - 1 - axis))
    call.write(1, np.where(indices == classes, np.float32(on), np.float32(off)))
