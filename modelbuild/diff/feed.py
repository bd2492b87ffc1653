"""One input for two models, which may differ in its name, layout, type and quantization."""

import math
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image, ImageOps

from modelbuild.diff.trace import Grid, Input
from modelbuild.errors import BuildError, listed
from modelbuild.graph.interface import Port
from modelbuild.verify.samples import Sample, Tensors

IMAGE_SIZE = 224
OTHER_SIZE = 16
"""For a dynamic dimension, other than the batch, that neither model fixes."""


@dataclass(frozen=True)
class Shared:
    """An input of A and B's counterpart, with their places among their models' inputs."""

    a: Input
    b: Input
    place_b: int
    inner: Grid | None = None
    """How a model quantizes this input itself, once that is known."""

    @property
    def span(self) -> tuple[float, float]:
        """The values that both models can take."""
        if grids := [grid for grid in (self.a.grid, self.b.grid) if grid]:
            return grids[0].span
        for dtype in (self.a.port.dtype, self.b.port.dtype):
            if dtype in ("uint8", "int8"):
                return np.iinfo(dtype).min, np.iinfo(dtype).max
            if np.dtype(dtype).kind in "iub":
                return 0, 1  # It may be an index into a small table.
        return self.inner.span if self.inner else (-2, 2)

    @property
    def shape(self) -> list[int]:
        """That of the model which fixes more of it."""
        shapes = [port.shape for port in (self.a.port, self.b.port) if port.shape is not None]
        if not shapes:
            raise BuildError(
                f"neither model gives the input {self.a.port.name} a shape. Give `--input` an array."
            )
        shape = max(shapes, key=lambda shape: sum(isinstance(dim, int) for dim in shape))
        size = IMAGE_SIZE if len(shape) == 4 else OTHER_SIZE
        return [dim if isinstance(dim, int) else size if axis else 1 for axis, dim in enumerate(shape)]


def shared(ours: Sequence[Input], theirs: Sequence[Input]) -> list[Shared]:
    """Each of A's inputs with B's: the one of its name, or else the next of its size."""
    if len(ours) != len(theirs):
        a, b = (listed(str(entry.port) for entry in inputs) for inputs in (ours, theirs))
        raise BuildError(f"the same inputs cannot serve both models: A takes {a}, and B takes {b}.")
    for port in (entry.port for entry in (*ours, *theirs) if entry.port.dtype in ("object", "unknown")):
        raise BuildError(
            f"the input {port.name} is not a tensor of numbers, so the models cannot be compared."
        )
    places: dict[int, int] = {}
    for likeness in (_name, _size, lambda port: None):
        for index, entry in enumerate(ours):
            for place, other in enumerate(theirs):
                if likeness(entry.port) == likeness(other.port) and place not in places.values():
                    places.setdefault(index, place)
    return [_share(entry, theirs[places[index]], places[index]) for index, entry in enumerate(ours)]


def _share(a: Input, b: Input, place_b: int) -> Shared:
    """Only a .tflite says how its input is quantized. Another file of that type gets the same integers."""
    if a.port.dtype == b.port.dtype:
        a, b = replace(a, grid=a.grid or b.grid), replace(b, grid=b.grid or a.grid)
    return Shared(a, b, place_b)


def seeded(inputs: Sequence[Shared]) -> list[np.ndarray]:
    """Noise about the middle of each input's span. In an image it is mostly coarse, as in a photograph.

    Fine noise excites a trained network's edge filters far past the ranges that it was quantized for.
    """
    random = np.random.RandomState(0)
    values = []
    for entry in inputs:
        shape, (low, high) = entry.shape, entry.span
        noise = np.asarray(random.standard_normal(shape))
        if len(shape) == 4 and min(sorted(shape)[-2:]) >= 32:
            noise = _coarse(noise, tuple(np.argsort(shape)[-2:]))
        values.append(np.clip((low + high) / 2 + noise * (high - low) / 6, low, high))
    return values


def read(path: Path, inputs: Sequence[Shared]) -> list[np.ndarray]:
    """The values in an .npy or .npz file, or an image whose black and white are the ends of the span."""
    if path.suffix.lower() not in (".npy", ".npz"):
        return [np.interp(_pixels(path, entry.shape), (0, 255), entry.span) for entry in inputs]
    try:
        loaded = np.load(path)
        arrays = {inputs[0].a.port.name: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise BuildError(f"{path.name} is not a NumPy file of numbers.") from None
    return given(arrays, inputs)


def given(arrays: Tensors, inputs: Sequence[Shared]) -> list[np.ndarray]:
    """Arrays by either model's input names. Integers of a quantized input's type are taken as quantized."""
    by_name = {name.removesuffix(":0"): np.asarray(value) for name, value in arrays.items()}
    values = []
    for entry in inputs:
        names = [name for name in (_name(entry.a.port), _name(entry.b.port)) if name in by_name]
        if not names and not len(arrays) == len(inputs) == 1:
            raise BuildError(
                f"there is no value for the input {entry.a.port.name}. Give an .npz file that has it."
            )
        value = by_name[(names or list(by_name))[0]]
        if value.dtype.kind not in "fiub":
            raise BuildError(f"the value for the input {entry.a.port.name} is not an array of numbers.")
        grids = [
            side.grid for side in (entry.a, entry.b) if side.grid and side.port.dtype == value.dtype.name
        ]
        values.append(grids[0].real(value) if grids else value)
    return values


def fitted(value: np.ndarray, to: Input) -> np.ndarray:
    """`value` as the model takes it: with a batch, its channels first or last, and quantized."""
    port = to.port
    if port.shape is not None and value.ndim == len(port.shape) - 1:
        value = value[None]
    layouts = [value, *([np.moveaxis(value, 1, -1), np.moveaxis(value, -1, 1)] if value.ndim > 2 else [])]
    if value.size == _size(port) and value.squeeze().shape == tuple(
        dim for dim in port.shape or () if dim != 1
    ):
        layouts.append(value.reshape(cast("list[int]", port.shape)))
    for layout in layouts:
        if Sample({port.name: layout}).fits([replace(port, dtype=layout.dtype.name)]):
            if to.grid:
                layout = to.grid.integers(layout)
            elif np.dtype(port.dtype).kind in "iub" and layout.dtype.kind == "f":
                layout = np.rint(layout)
            return np.asarray(layout, port.dtype, order="C")
    raise BuildError(
        f"an input of the shape {list(value.shape)} does not fit {port}. Both models get the same input."
    )


def _pixels(path: Path, shape: list[int]) -> np.ndarray:
    """RGB or grey, stretched. There is no recipe to give the layout, so the shape must show it."""
    if len(shape) != 4 or not {shape[1], shape[3]} & {1, 3}:
        raise BuildError(f"an image does not fit an input of the shape {shape}. Give an .npy or .npz file.")
    batch, channels, height, width = shape if shape[1] in (1, 3) else (shape[0], shape[3], *shape[1:3])
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image).convert("RGB" if channels == 3 else "L")
    return np.array([np.atleast_3d(upright.resize((width, height), Image.Resampling.BILINEAR))] * batch)


def _coarse(noise: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """With an amplitude that falls as the frequency along `axes` rises, and the same variance."""
    waves = np.meshgrid(
        *(np.fft.fftfreq(size) if axis in axes else [0] for axis, size in enumerate(noise.shape)),
        indexing="ij",
    )
    frequency = np.sqrt(np.square(waves).sum(0))
    coarse = np.fft.ifftn(np.fft.fftn(noise, axes=axes) / (frequency + 0.02), axes=axes).real
    return coarse / coarse.std()


def _name(port: Port) -> str:
    return port.name.removesuffix(":0")


def _size(port: Port) -> int:
    return math.prod(dim for dim in port.shape or () if isinstance(dim, int))
