"""Stages that move values and compute nothing."""

import numpy as np

from modelbuild.targets.myriad.emulator.call import Call, choice, known, same_shape, stage

SAME_TYPE = r"([^-])\1"


@stage("None", ".*")
def nothing(call: Call) -> None:
    """It only orders other stages."""


@stage("Copy", SAME_TYPE)
def copy(call: Call) -> None:
    call.write_planar(1, call.planar(0), moved=True)


@stage("Permute", SAME_TYPE, "iiiiiiii")
def permute(call: Call, *sources: int) -> None:
    """Counting from the innermost, the output's stored axis i is the input's `sources[i]`."""
    x = call.read(0)
    known(set(sources[x.ndim :]) <= {-1}, "more axes than its input has")
    call.write(1, x.transpose([call.axis(0, source) for source in sources[: x.ndim]][::-1]), moved=True)


@stage("Pad", "hh", "IIIIIIIIfI")
def pad(call: Call, *words: int) -> None:
    """Four pairs of before and after, from the innermost axis; the value; the mode."""
    x, value = call.read(0), words[8]
    mode = choice(("constant", "edge", "reflect", "symmetric"), words[9], "the mode")
    known(x.ndim <= 4 and not any(words[2 * x.ndim : 8]), "more axes than its input has")
    pairs = [words[2 * axis : 2 * axis + 2] for axis in range(x.ndim)][::-1]
    same_shape([size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)], call.shape(1))
    extra = {"constant_values": value} if mode == "constant" else {}
    call.write(1, np.pad(x, pairs, mode, **extra))  # type: ignore[call-overload]


@stage("Tile", SAME_TYPE, "ii")
def tile(call: Call, axis: int, times: int) -> None:
    x, axis = call.read(0), call.axis(1, axis)
    repeats = [times if other == axis else 1 for other in range(x.ndim)]
    same_shape([size * count for size, count in zip(x.shape, repeats, strict=True)], call.shape(1))
    call.write(1, np.tile(x, repeats), moved=True)
