"""Reading a sample from an image, a .npy or a .npz file."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import np
from modelbuild.api.port import Port
from modelbuild.check.verify import frames
from modelbuild.check.verify.samples import Sample
from modelbuild.graph.files import not_a_model

ARRAYS = (".npy", ".npz")
BYTES = (0.0, 255.0)
CLUTTER = re.compile(
    r"\..*|(eh)?thumbs\w*\.db.*|desktop\.ini|picasa\.ini|icon\r|.*[:@](zone\.identifier|syno\w+)"
)


def find(places: Iterable[Path]) -> list[Path]:
    """These files, and those in these folders, less what file managers and archivers leave there."""
    inside = (file for place in places for file in (sorted(place.rglob("*")) if place.is_dir() else [place]))
    return [file for file in inside if file.is_file() and not CLUTTER.fullmatch(file.name.lower())]


def is_image(path: Path) -> bool:
    return path.suffix.lower() not in ARRAYS


def read(path: Path, ports: Sequence[Port], feeds: Mapping[str, Mapping[str, Any]] | None = None) -> Sample:
    """A value for each port. An image goes to every port, in the color, layout and range of its feed."""
    feeds = feeds or {}
    arrays, values = {} if is_image(path) else _arrays(path, ports), {}
    for port in ports:
        feed = feeds.get(port.name, {})
        image_port, image_feed = frames.unpacked(port, feed)
        value = arrays[port.name] if arrays else _image(path, image_port, image_feed)
        # An array may hold the frame as it is sent, or a depth image's values.
        if not arrays or (feed.get("color") == "RAW16" and value.shape[-3:] != tuple(port.shape or ())[-3:]):
            value = frames.packed(_fitted(value, image_port, path), port, feed)
        values[port.name] = _fitted(value, port, path)
    return Sample(values)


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


def _image(path: Path, port: Port, feed: Mapping[str, Any]) -> np.ndarray:
    """Upright, without alpha, and stretched to the port's size."""
    from PIL import Image

    shape = port.shape or []
    if len(shape) == 3 and {shape[0], shape[2]} & {1, 3} and (feed.get("color") or 3 in shape):
        return _image(path, replace(port, shape=[1, *shape]), feed)[0]  # ncnn has no batch axis
    is_interleaved = shape[1:2] not in ([1], [3]) and shape[3:] in ([1], [3])
    layout = feed.get("layout") or ("NHWC" if is_interleaved else "NCHW")
    dims = dict(zip(layout, shape, strict=False))
    if len(shape) != 4 or (isinstance(dims["C"], int) and dims["C"] not in (1, 3)):
        raise BuildError(
            f"the input {port} does not take an image such as {path.name}. Use .npy or .npz files."
        )
    pixels = _pixels(path)
    span = feed.get("range")
    if port.dtype in ("uint8", "int8") and pixels.dtype != np.uint8:
        pixels = _as_bytes(pixels, path, port)
    width = dims["W"] if isinstance(dims["W"], int) else pixels.shape[1]
    height = dims["H"] if isinstance(dims["H"], int) else pixels.shape[0]
    if pixels.dtype == np.uint8:
        image = Image.fromarray(pixels).convert("L" if dims["C"] == 1 else "RGB")
        pixels = np.atleast_3d(np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)))
        if span and port.dtype.startswith("float"):
            pixels = np.interp(pixels, BYTES, span)
    else:
        if pixels.dtype == np.uint16 and span and span[1] <= BYTES[1]:
            pixels = np.interp(pixels, (0, 65535), span)
        pixels = _resized(pixels, 1 if dims["C"] == 1 else 3, (width, height))
        pixels = pixels if port.dtype.startswith("float") else pixels.round()
    pixels = pixels[None, :, :, :: -1 if feed.get("color") == "BGR" else 1]
    pixels = pixels.repeat(dims["N"] if isinstance(dims["N"], int) else 1, axis=0)
    if port.dtype == "int8":
        pixels = pixels.astype(np.int16) - 128
    return pixels.transpose(0, 3, 1, 2) if layout == "NCHW" else pixels


def _pixels(path: Path) -> np.ndarray:
    """Upright, grey or RGB, with the values and the depth that the file has."""
    from PIL import Image, ImageOps

    def decoded(swap_bytes: bool = False) -> tuple[np.ndarray, Any]:
        with Image.open(path) as opened:
            tiles = list(opened.tile)
            if swap_bytes:
                opened.tile = [tile._replace(args=_other_byte(tile.args)) for tile in tiles]
            image = ImageOps.exif_transpose(opened)
            is_deep = image.mode.startswith(("I", "F"))
            return np.asarray(image if is_deep else image.convert("RGB")), tiles[0] if tiles else None

    try:
        pixels, tile = decoded()
        if tile and re.search(r"RGB[AX]?;16", str(tile.args)):
            # Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
            return pixels.astype(np.uint16) << 8 | decoded(swap_bytes=True)[0]
    except (OSError, ValueError, Image.DecompressionBombError):
        raise not_a_model(path, "an image that can be read") from None
    is_netpbm = tile and tile.codec_name.startswith("ppm") and isinstance(tile.args, tuple)
    top = tile.args[-1] if is_netpbm else 0
    if pixels.dtype == np.uint8 and tile and (top > 255 or "LA;16" in str(tile.args)):
        raise BuildError(f"{path.name} would lose half of its 16 bits. Save it as a PNG without alpha.")
    if top > 255:  # Pillow stretches a PGM's values until its stated maximum is 65535
        return np.round(pixels * (top / 65535)).astype(np.uint16)
    is_16_bits = pixels.dtype.kind != "f" and tile and re.search(r"I;16[BLN]?\b", str(tile.args))
    return pixels.astype(np.uint16) if is_16_bits else pixels


def _other_byte(arguments: Any) -> Any:
    if isinstance(arguments, tuple):
        return (_other_byte(arguments[0]), *arguments[1:])
    return arguments[:-1] + ("L" if arguments.endswith("B") else "B")


def _as_bytes(pixels: np.ndarray, path: Path, port: Port) -> np.ndarray:
    if pixels.dtype == np.uint16:
        return (pixels >> 8).astype(np.uint8)
    if not np.array_equal(pixels, np.clip(pixels, *BYTES).round()):
        raise BuildError(f"{path.name} holds {pixels.dtype} values that do not fit the input {port}.")
    return pixels.astype(np.uint8)


def _resized(pixels: np.ndarray, channels: int, size: tuple[int, int]) -> np.ndarray:
    """A deep image, as floats. Pillow resizes those one channel at a time."""
    from PIL import Image

    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] != channels:
        pixels = pixels @ [[0.299], [0.587], [0.114]] if channels == 1 else pixels.repeat(3, axis=2)
    planes = (Image.fromarray(plane) for plane in np.moveaxis(pixels.astype(np.float32), 2, 0))
    return np.dstack([np.asarray(plane.resize(size, Image.Resampling.BILINEAR)) for plane in planes])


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
