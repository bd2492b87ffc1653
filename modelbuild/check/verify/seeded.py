"""Seeded samples, for a model that came with none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.check.verify.samples import Runner, Sample, Tensors
from modelbuild.graph import interface
from modelbuild.graph.run import RunError, Session

SIZES = (64, 96, 224, 320, 32, 48, 640, 8, 3, 1)
"""What is tried, in order, for a dynamic dimension other than the batch."""


def of_model(model: onnx.ModelProto, sizes: Mapping[str, int] | None = None) -> list[Sample]:
    """Seeded inputs, and what onnxruntime makes of them."""
    return record(Session(model), interface.inputs(model), sizes)


def record(
    run: Runner,
    ports: Sequence[Port],
    sizes: Mapping[str, int] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> list[Sample]:
    """Two samples with a batch of 1 and, if the model is dynamic and allows it, one of another size.

    `sizes` fixes named dimensions. An input in `ranges` spans that range; another float input is
    signed in the first sample and within 0..1 in the second, where roots and logarithms are defined.
    """
    dynamic = not all(port.is_static for port in ports)
    has_integers = any(port.dtype.startswith("int") for port in ports)
    failure = None

    def attempt(seed: int, batch: int, size: int, top: int) -> Sample:
        shapes = {port.name: _shape(port, batch, size, sizes or {}) for port in ports}
        values = draw(ports, shapes, seed, ranges or {}, top)
        return Sample(values, run(values))

    for size in SIZES if dynamic else SIZES[:1]:
        # An integer may be an index, and only 0 is in every table.
        for top in (10, 2, 1) if has_integers else (10,):
            try:
                samples = [attempt(seed, 1, size, top) for seed in (0, 1)]
            except RunError as error:
                failure = failure or error
                continue
            for batch, other in ((2, size + 32), (2, size), (1, size + 32)) if dynamic else ():
                try:
                    return [*samples, attempt(2, batch, other, top)]
                except RunError:
                    continue
            return samples
    advice = "Give `verify.sizes` for its dynamic dimensions, or " if dynamic else "Give "
    raise RunError(f"{failure}\n{advice}`verify.samples`, if it needs particular inputs.")


def draw(
    ports: Sequence[Port],
    shapes: Mapping[str, Sequence[int]],
    seed: int,
    ranges: Mapping[str, tuple[float, float]],
    top: int = 10,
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


def _shape(port: Port, batch: int, size: int, sizes: Mapping[str, int]) -> list[int]:
    if port.shape is None:
        raise BuildError(
            f"the input {port.name} has no shape. Give it one with the surgery step `set_shapes`."
        )
    return [
        dim if isinstance(dim, int) else sizes.get(dim or "", size if axis else batch)
        for axis, dim in enumerate(port.shape)
    ]
