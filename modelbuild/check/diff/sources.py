"""Where the values of the inputs come from: seeded noise, a file, or arrays by name."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from modelbuild.api.errors import BuildError
from modelbuild.api.port import Port
from modelbuild.check.diff.feed import Shared, plain_name
from modelbuild.check.verify import files
from modelbuild.check.verify.samples import Tensors

NOISES = ("coarse", "normal", "uniform")
"""Coarse noise is like a photograph. The others suit a model that was calibrated on random numbers."""


def seeded(noise: str, inputs: Sequence[Shared]) -> list[np.ndarray]:
    """One of `NOISES`, within each input's span."""
    random = np.random.RandomState(0)
    values = []
    for entry in inputs:
        shape = entry.shape
        if noise == "uniform":
            shares = random.uniform(0, 1, shape)
        elif noise == "coarse" and len(shape) == 4 and sorted(shape)[-2] >= 32:
            shares = 0.5 + _coarse(random.standard_normal(shape), np.argsort(shape)[-2:].tolist()) / 6
        else:
            shares = random.normal(0.5, 1 / 8, shape)
        values.append(np.asarray(np.interp(shares, (0, 1), entry.span)))
    return values


def read(path: Path, inputs: Sequence[Shared]) -> list[np.ndarray]:
    """The values in an .npy or .npz file, or an image whose black and white are the ends of the span."""
    if path.suffix.lower() not in files.ARRAYS:
        pixels = files.read(
            path, [Port(entry.a.port.name, "uint8", [*entry.shape]) for entry in inputs]
        ).inputs
        return [np.interp(pixels[entry.a.port.name], (0, 255), entry.span) for entry in inputs]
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
        names = [name for name in (plain_name(entry.a.port), plain_name(entry.b.port)) if name in by_name]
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


def _coarse(noise: np.ndarray, axes: list[int]) -> np.ndarray:
    """With an amplitude that falls as the frequency along `axes` rises, and the same variance."""
    waves = np.meshgrid(
        *(np.fft.fftfreq(size) if axis in axes else [0] for axis, size in enumerate(noise.shape)),
        indexing="ij",
    )
    frequency = np.sqrt(np.square(waves).sum(0))
    coarse = np.fft.ifftn(np.fft.fftn(noise, axes=axes) / (frequency + 0.02), axes=axes).real
    return coarse / coarse.std()
