"""Seeded samples, for a model that came with none."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.check.verify.coverage import Coverage
from modelbuild.check.verify.samples import Runner, Sample, Tensors
from modelbuild.graph import interface
from modelbuild.graph.run import RunError, Session

Ranges: TypeAlias = Mapping[str, tuple[float, float]]
Sizes: TypeAlias = Mapping[str | int, int]
"""By a dynamic dimension's name or, if it has none, its axis."""

SIZES = (64, 96, 224, 320, 32, 48, 640, 8, 3, 1)
"""What is tried, in order, for a dynamic dimension other than the batch."""
LARGE, LARGE_BATCHES = (1024, 512, 256), (17, 4)
MOST_VALUES = 200_000
"""A large input has at most this many values, or four times those of the first sample."""
WIDER = ((-4, 4), (-32, 32), (0, 255), (-4096, 4096))
"""The ranges in which an input of unknown range is tried, if the usual ones leave an output constant."""


def of_model(model: onnx.ModelProto, sizes: Mapping[str, int] | None = None) -> list[Sample]:
    """Seeded inputs, and what onnxruntime makes of them."""
    return record(Session(model), interface.inputs(model), sizes)


def record(
    run: Runner, ports: Sequence[Port], sizes: Mapping[str, int] | None = None, ranges: Ranges | None = None
) -> list[Sample]:
    """Two samples with a batch of 1 and, as far as the model runs on them, some of other sizes.

    `sizes` has the named dimensions of the first two. An input in `ranges` spans that range; another float
    input is signed in the first sample and within 0..1 in the second, where roots and logarithms are defined.
    """
    dynamic = not all(port.is_static for port in ports)
    has_integers = any(port.dtype.startswith("int") for port in ports)
    failure = None

    def attempt(seed: int, chosen: Sizes, top: int) -> Sample:
        values = draw(ports, shapes(ports, chosen), seed, ranges or {}, top)
        return Sample(values, run(values))

    def first(options: Iterable[Sizes], top: int) -> list[Sample]:
        for chosen in options:
            with contextlib.suppress(RunError):
                return [attempt(2, chosen, top)]
        return []

    for size in SIZES if dynamic else SIZES[:1]:
        base = _sizes(ports, 1, size, sizes or {})
        # An integer may be an index, and only 0 is in every table.
        for top in (10, 2, 1) if has_integers else (10,):
            try:
                samples = [attempt(seed, base, top) for seed in (0, 1)]
            except RunError as error:
                failure = failure or error
                continue
            seen = [base]
            near: list[Sizes] = [
                _sizes(ports, *pair, sizes or {}) for pair in ((2, size + 32), (2, size), (1, size + 32))
            ]
            for options in (near, *_far_apart(ports, base)):
                samples += (found := first((each for each in options if each not in seen), top))
                seen += [sizes_of(ports, sample.inputs) for sample in found]
            return samples
    advice = "Give `verify.sizes` for its dynamic dimensions, or " if dynamic else "Give "
    raise RunError(f"{failure}\n{advice}`verify.samples`, if it needs particular inputs.")


def revealing(run: Runner, ports: Sequence[Port], samples: Sequence[Sample], ranges: Ranges) -> list[Sample]:
    """More samples, on which outputs vary that are empty, NaN or constant on `samples`, if any are found."""
    found: list[Sample] = []
    blind = Coverage(sample.outputs for sample in samples).blind()
    for seed, wider in enumerate(WIDER, 3):
        for has_blocks in (True, False):
            if not blind:
                return found
            with contextlib.suppress(RunError):
                spans = {port.name: wider for port in ports} | dict(ranges)
                inputs = redraw(samples[0].inputs, seed, spans, has_blocks)
                sample = Sample(inputs, run(inputs))
                left = Coverage(each.outputs for each in (*samples, *found, sample)).blind()
                if len(left) < len(blind):
                    found, blind = [*found, sample], left
    return found


def draw(
    ports: Sequence[Port], shapes: Mapping[str, Sequence[int]], seed: int, ranges: Ranges, top: int = 10
) -> Tensors:
    """One value for each port. Integers wider than a byte stay below `top`."""
    random = np.random.RandomState(seed)  # the generator whose stream NumPy promises to keep
    values = {}
    value: np.ndarray
    for port in ports:
        shape = tuple(shapes[port.name])
        if port.dtype in ("object", "unknown"):
            raise BuildError(
                f"the input {port.name} is not a tensor of numbers, so the model cannot be verified."
            )
        if port.dtype == "bool":
            value = random.randint(0, 2, shape)
        elif port.dtype in ("uint8", "int8"):
            value = random.randint(0, 256, shape) - (128 if port.dtype == "int8" else 0)
        elif port.name in ranges:
            value = random.uniform(*ranges[port.name], shape)
        elif "int" in port.dtype:
            value = random.randint(0, top, shape)
        else:
            value = random.uniform(0, 1, shape) if seed == 1 else random.standard_normal(shape)
        values[port.name] = np.asarray(value).astype(port.dtype)
    return values


def redraw(inputs: Tensors, seed: int, ranges: Ranges, has_blocks: bool = False) -> Tensors:
    """`inputs`, with new values for the floats and bytes in `ranges`. Other integers may be indices.

    Noise averages out in a network's first layers. Blocks, four along each long axis, do not.
    """
    random, values = np.random.RandomState(seed), dict(inputs)
    for name, old in inputs.items():
        if name in ranges and (old.dtype.kind == "f" or old.dtype.name in ("uint8", "int8")):
            shares = np.asarray(random.uniform(0, 1, old.shape))
            if has_blocks and old.ndim:
                corners = (np.arange(size) - np.arange(size) % max(1, size // 4) for size in old.shape)
                shares = 0.9 * shares[np.ix_(*corners)] + 0.1 * shares
            span = (
                ranges[name] if old.dtype.kind == "f" else (np.iinfo(old.dtype).min, np.iinfo(old.dtype).max)
            )
            values[name] = np.asarray(np.interp(shares, (0, 1), span), old.dtype)
    return values


def shapes(ports: Sequence[Port], sizes: Sizes) -> dict[str, list[int]]:
    return {
        port.name: [dim if isinstance(dim, int) else sizes[dim or axis] for axis, dim in _dims(port)]
        for port in ports
    }


def sizes_of(ports: Sequence[Port], inputs: Tensors) -> dict[str | int, int]:
    """The size that each dynamic dimension has in these inputs."""
    return {symbol: inputs[port.name].shape[axis] for port, axis, symbol in _dynamic(ports)}


def _dims(port: Port) -> Iterable[tuple[int, int | str | None]]:
    if port.shape is None:
        raise BuildError(
            f"the input {port.name} has no shape. Give it one with the surgery step `set_shapes`."
        )
    # Paddle names every dynamic dimension "?".
    return enumerate(None if dim == "?" else dim for dim in port.shape)


def _dynamic(ports: Sequence[Port]) -> list[tuple[Port, int, str | int]]:
    return [
        (port, axis, dim or axis) for port in ports for axis, dim in _dims(port) if not isinstance(dim, int)
    ]


def _sizes(ports: Sequence[Port], batch: int, size: int, given: Mapping[str, int]) -> dict[str | int, int]:
    sizes: dict[str | int, int] = {}
    for port, axis, symbol in _dynamic(ports):
        name = (port.shape or [])[axis]
        sizes[symbol] = given.get(str(name), max(sizes.get(symbol, 0), size if axis else batch))
    return sizes


def _far_apart(ports: Sequence[Port], base: Sizes) -> Iterator[list[Sizes]]:
    """Lists of sizes, of each of which the first that runs is taken: a large one for each dimension, and
    a small one for all. A dimension grows alone, unless the model needs the others to grow with it."""

    def count(sizes: Sizes) -> int:
        return sum(map(math.prod, shapes(ports, sizes).values()))

    most = max(MOST_VALUES, 4 * count(base))
    inner = {symbol: len(port.shape or ()) for port, axis, symbol in _dynamic(ports) if axis}
    for symbol, size in base.items():
        is_batch = symbol not in inner and size == 1
        larger = LARGE_BATCHES if is_batch else [*(each for each in LARGE if each > 2 * size), 2 * size]
        options = [{**base, symbol: each} for each in larger]
        options += [] if is_batch else [{**base, **dict.fromkeys(inner, each)} for each in larger]
        yield [each for each in options if count(each) <= most]
    # Most convolutional networks shrink an image 32 times.
    small = {symbol: min(size, 32 if inner.get(symbol, 0) > 3 else 8) for symbol, size in base.items()}
    yield [small]
