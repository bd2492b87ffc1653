"""Stages for tensors whose size varies. With fixed sizes, the compiler needs no stage for most of these."""

import math

import numpy as np

from modelbuild.targets.myriad.emulator.call import LAST, Call, affordable, known, same_shape, stage


@stage("NonZero", "[hib]ii", outputs=slice(1, 3))
def non_zero(call: Call) -> None:
    x = call.planar(0)
    affordable((2, x.ndim, x.size))
    call.write_with_shape(1, 2, np.array(np.nonzero(x)))


@stage("Concat", r"([^-])\1+", "II", outputs=LAST)
def concat(call: Call, axis: int, count: int) -> None:
    """The output comes last."""
    known(count == len(call.buffers) - 1, "inputs that its parameters do not announce")
    same_shape([sum(math.prod(call.shape(index)) for index in range(count))], [math.prod(call.shape(-1))])
    parts = [call.read(index) for index in range(count)]
    call.write(-1, np.concatenate(parts, call.axis(0, axis)), moved=True)


@stage("Broadcast", r"([^-])ii?\1", "i", outputs=LAST)
def broadcast(call: Call, mode: int) -> None:
    """The output comes last, and its shape has been computed already."""
    known(mode in (0, 2), "a broadcast along listed axes")
    call.write_planar(-1, np.broadcast_to(call.planar(0), call.planar(-1).shape), moved=True)


@stage("OutShapeOfReshape", "iii", "i", outputs=LAST)
def shape_of_reshape(call: Call, zero_copies: int) -> None:
    """The buffers are the input's shape, the shape that is asked for, and the result."""
    before, asked = (call.read(index).ravel()[:9].tolist() for index in (0, 1))
    shape = [before[axis] if size == 0 and zero_copies else size for axis, size in enumerate(asked)]
    rest = math.prod(size for size in shape if size != -1)
    call.write(2, np.array([math.prod(before) // max(rest, 1) if size == -1 else size for size in shape]))


@stage("StridedSlice", r"([^-])iii\1", "IIIII", outputs=LAST)
def strided_slice(call: Call, has_begin: int, has_end: int, *other_masks: int) -> None:
    """The buffers are the input, begins, ends, steps and output. A mask has a bit for each axis."""
    known(not any(other_masks), "a slice that adds or drops axes")
    bounds = zip(*(call.read(index).ravel()[:9].tolist() for index in (1, 2, 3)), strict=True)
    slices = [
        slice(begin if has_begin >> axis & 1 else None, end if has_end >> axis & 1 else None, step)
        for axis, (begin, end, step) in enumerate(bounds)
    ]
    call.write_planar(-1, call.planar(0)[*slices], moved=True)
