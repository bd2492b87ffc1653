"""Python that feeds a recipe's artifacts. Names go in as literals, so none can become code."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from modelbuild.check.verify.files import BYTES
from modelbuild.check.verify.frames import FRAMES
from modelbuild.engine import plugins

DYNAMIC_SIZE = 224
"""What stands for a dynamic dimension, other than the batch, in an input that is not an image."""
Plain = Mapping[str, Any]


@dataclass(frozen=True)
class Picture:
    """An input that takes an image. Its `color` is None if the recipe does not say."""

    color: str | None
    layout: str
    range: tuple[float, float]
    dims: dict[str, Any]
    """By the layout's letters. Some formats have no N."""


def picture_of(manifest: Plain, port: Plain) -> Picture | None:
    """None unless the port of a target is known to take an image."""
    shape, is_known = port["shape"] or [], port.keys() & {"color", "layout"} or "task" in manifest
    if len(shape) not in (3, 4) or not (is_known or port["name"] in manifest["recipe"].get("preprocess", {})):
        return None
    if port.get("color") in FRAMES:
        return None
    is_interleaved = is_known and shape[-3] not in (1, 3) and shape[-1] in (1, 3)
    layout = port.get("layout") or ("NHWC" if is_interleaved else "NCHW")
    dims = dict(zip(layout[-len(shape) :], shape, strict=True))
    if dims["C"] not in (1, 3) or ("N" not in dims and not is_known):
        return None
    black, white = port.get("range") or BYTES
    return Picture(port.get("color"), layout, (black, white), dims)


def snippets(manifest: Plain) -> dict[str, str]:
    """A whole program for each artifact that a runtime loads, to be run in the artifacts' folder."""
    return {
        target["files"][0]: "\n".join([*_inputs(manifest, target), "", code.format(file=target["files"][0])])
        for kind, target in manifest.get("targets", {}).items()
        if (code := plugins.load("targets", kind).snippet) and target["files"]
    }


def _inputs(manifest: Plain, target: Plain) -> list[str]:
    pictures = [picture_of(manifest, port) for port in target["inputs"]]
    lines = ["import numpy as np", *(["from PIL import Image, ImageOps"] if any(pictures) else []), ""]
    lines.append("inputs = {}")
    for port, picture in zip(target["inputs"], pictures, strict=True):
        real = {**port, "dtype": "float32"} if "scale" in port else port
        lines += _image(real, picture, manifest.get("task", {})) if picture else [_tensor(real)]
        if "scale" in port:
            lines.append(_quantized(port))
    return lines


def _quantized(port: Plain) -> str:
    value, low = f"inputs[{port['name']!r}]", -128 if port["dtype"] == "int8" else 0
    steps = f"np.rint({value} / {port['scale']!r}) + {port['zero_point']}"
    return f"{value} = np.clip({steps}, {low}, {low + 255}).astype({port['dtype']!r})"


def _tensor(port: Plain) -> str:
    shape = [
        dim if isinstance(dim, int) else DYNAMIC_SIZE if axis else 1
        for axis, dim in enumerate(port["shape"] or [])
    ]
    return f"inputs[{port['name']!r}] = np.zeros({shape}, {port['dtype']!r})  # your data"


def _image(port: Plain, picture: Picture, task: Plain) -> list[str]:
    dims, is_float = picture.dims, port["dtype"].startswith("float")
    black, white = picture.range if is_float else BYTES
    # Mode F keeps the values of a 16-bit image, which need no scaling to a range past 255.
    mode = "RGB" if dims["C"] != 1 else "F" if is_float or port["dtype"] == "uint16" else "L"
    lines = [f"image = ImageOps.exif_transpose(Image.open('photo.jpg')).convert({mode!r})"]
    if isinstance(dims["W"], int) or isinstance(dims["H"], int):
        lines.append(f"image = {_fitted(dims, task)}")
    scale = ""
    if (black, white) != BYTES and not (mode == "F" and white > BYTES[1]):
        scale = f" / 255 * {white - black:g}" + (f" + {black:g}" if black else "")
    pixels = f"np.atleast_3d(np.asarray(image, {port['dtype']!r})){scale}"
    lines.append(f"pixels = {pixels}  # {black:g} to {white:g}")
    if picture.color == "BGR":
        lines.append("pixels = pixels[..., ::-1]  # BGR")
    if picture.layout == "NCHW":
        lines.append("pixels = pixels.transpose(2, 0, 1)  # planar")
    if "N" not in dims:
        return [*lines, f"inputs[{port['name']!r}] = pixels"]
    batch = f" * {dims['N']}" if isinstance(dims["N"], int) and dims["N"] > 1 else ""
    return [*lines, f"inputs[{port['name']!r}] = np.array([pixels]{batch})"]


def _fitted(dims: Plain, task: Plain) -> str:
    """As training did, if the task says how."""
    width = dims["W"] if isinstance(dims["W"], int) else "image.width"
    height = dims["H"] if isinstance(dims["H"], int) else "image.height"
    how = f"({width}, {height}), Image.{task.get('interpolation', 'bilinear').upper()}"
    if task.get("resize") == "letterbox":
        color = tuple((task["pad_color"] * 3)[:3]) if dims["C"] == 3 else task["pad_color"][0]
        return f"ImageOps.pad(image, {how}, color={color})  # letterbox"
    if task.get("resize") == "crop":
        return f"ImageOps.fit(image, {how}, bleed={(1 - task['crop_ratio']) / 2:g})  # the centre"
    return f"image.resize({how})"
