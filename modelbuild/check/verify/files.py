"""Reading a sample from an image, a .npy or a .npz file."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import np
from modelbuild.api.port import Port
from modelbuild.check.verify.samples import Sample
from modelbuild.graph.files import not_a_model

ARRAYS = (".npy", ".npz")


def read(path: Path, ports: Sequence[Port], feeds: Mapping[str, Mapping[str, str]] | None = None) -> Sample:
    """A value for each port. An image goes to every port, in the color and layout that `feeds` gives it."""
    if path.suffix.lower() in ARRAYS:
        values = _arrays(path, ports)
    else:
        values = {port.name: _image(path, port, (feeds or {}).get(port.name, {})) for port in ports}
    return Sample({port.name: _fitted(values[port.name], port, path) for port in ports})


def _arrays(path: Path, ports: Sequence[Port]) -> dict[str, np.ndarray]:
    try:
        loaded = np.load(path)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise not_a_model(path, "a file of NumPy arrays") from None
    if len(arrays) == len(ports) == 1:
        return {ports[0].name: arrays.popitem()[1]}
    if missing := [port.name for port in ports if port.name not in arrays]:
        raise BuildError(
            f"{path.name} has no array for {listed(missing)}. Use a .npz file with one for each input."
        )
    return arrays


def _image(path: Path, port: Port, feed: Mapping[str, str]) -> np.ndarray:
    """Upright, without alpha, and stretched to the port's size."""
    from PIL import Image

    shape = port.shape or []
    is_interleaved = shape[1:2] not in ([1], [3]) and shape[3:] in ([1], [3])
    layout = feed.get("layout") or ("NHWC" if is_interleaved else "NCHW")
    dims = dict(zip(layout, shape, strict=False))
    if len(shape) != 4 or (isinstance(dims["C"], int) and dims["C"] not in (1, 3)):
        raise BuildError(
            f"the input {port} does not take an image such as {path.name}. Use .npy or .npz files."
        )
    image = _upright(path)
    width = dims["W"] if isinstance(dims["W"], int) else image.width
    height = dims["H"] if isinstance(dims["H"], int) else image.height
    image = image.convert("L" if dims["C"] == 1 else "RGB").resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.atleast_3d(np.asarray(image))[None, :, :, :: -1 if feed.get("color") == "BGR" else 1]
    pixels = pixels.repeat(dims["N"] if isinstance(dims["N"], int) else 1, axis=0)
    if port.dtype == "int8":
        pixels = pixels.astype(np.int16) - 128
    return pixels.transpose(0, 3, 1, 2) if layout == "NCHW" else pixels


def _upright(path: Path) -> Any:
    """With 8 bits a channel."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
    except (OSError, Image.DecompressionBombError):
        raise not_a_model(path, "an image that can be read") from None
    if image.mode.startswith("I;16"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image


def _fitted(value: np.ndarray, port: Port, path: Path) -> np.ndarray:
    """With the port's type, where nothing is lost by that, and a batch dimension if it lacks one."""
    shaped = value[None] if port.shape and value.ndim == len(port.shape) - 1 else value
    if value.dtype.kind in "biuf":
        typed = np.asarray(shaped, port.dtype, order="C")
        if Sample({port.name: typed}).fits([port]) and (typed.dtype.kind == "f" or (typed == shaped).all()):
            return typed
    raise BuildError(
        f"{path.name} holds {value.dtype}{list(value.shape)}, which does not fit the input {port}."
    )
