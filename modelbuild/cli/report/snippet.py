"""Python that feeds a recipe's artifacts. Names go in as literals, so none can become code."""

from dataclasses import dataclass, replace
from typing import Any

from modelbuild.api.port import Port
from modelbuild.check.verify.files import BYTES
from modelbuild.edit.preprocess.options import Preprocess
from modelbuild.edit.preprocess.pipeline import Side
from modelbuild.engine import plugins

DYNAMIC_SIZE = 224
"""What stands for a dynamic dimension, other than the batch, in an input that is not an image."""


@dataclass(frozen=True)
class Picture:
    """An input that takes an image. Its `color` is None if the recipe does not say."""

    color: str | None
    layout: str
    range: tuple[float, float]


def pictures(manifest: dict[str, Any]) -> dict[str, Picture]:
    """The preprocessed inputs that take an image, as the application sends it."""
    found = {}
    for name, section in manifest["recipe"].get("preprocess", {}).items():
        port = next(Port(**port) for port in manifest["inputs"] if port["name"] == name)
        options = Preprocess.model_validate(section)
        feed, model = options.feed, options.model
        side = Side(port, feed.color or model.color, feed.layout or model.layout or "NCHW")
        if len(port.shape or ()) == 4 and side.dim("C") in (1, 3):
            found[name] = Picture(side.color, side.layout, options.feed_range or BYTES)
    return found


def snippets(manifest: dict[str, Any]) -> dict[str, str]:
    """A whole program for each artifact that a runtime loads, to be run in the artifacts' folder."""
    return {
        target["files"][0]: "\n".join([*_inputs(manifest, target), "", code.format(file=target["files"][0])])
        for kind, target in manifest.get("targets", {}).items()
        if (code := plugins.load("targets", kind).snippet) and target["files"]
    }


def _inputs(manifest: dict[str, Any], target: dict[str, Any]) -> list[str]:
    images = pictures(manifest)
    lines = ["import numpy as np", *(["from PIL import Image"] if images else []), "", "inputs = {}"]
    for port in target["inputs"]:
        real = port | {"dtype": "float32"} if "scale" in port else port
        if (picture := images.get(port["name"])) and len(port["shape"] or ()) in (3, 4):
            own = {key: port[key] for key in ("color", "layout", "range") if port.get(key)}
            lines += _image(real, replace(picture, **own))
        else:
            lines.append(_tensor(real))
        if "scale" in port:
            lines.append(_quantized(port))
    return lines


def _quantized(port: dict[str, Any]) -> str:
    value, low = f"inputs[{port['name']!r}]", -128 if port["dtype"] == "int8" else 0
    steps = f"np.rint({value} / {port['scale']!r}) + {port['zero_point']}"
    return f"{value} = np.clip({steps}, {low}, {low + 255}).astype({port['dtype']!r})"


def _tensor(port: dict[str, Any]) -> str:
    shape = [
        dim if isinstance(dim, int) else DYNAMIC_SIZE if axis else 1
        for axis, dim in enumerate(port["shape"] or [])
    ]
    return f"inputs[{port['name']!r}] = np.zeros({shape}, {port['dtype']!r})  # your data"


def _image(port: dict[str, Any], picture: Picture) -> list[str]:
    dims = dict(zip(picture.layout[-len(port["shape"]) :], port["shape"], strict=True))
    is_float = port["dtype"].startswith("float")
    black, white = picture.range if is_float else BYTES
    # Mode F keeps the values of a 16-bit image, which need no scaling to a range past 255.
    mode = "RGB" if dims["C"] != 1 else "F" if is_float else "L"
    lines = [f"image = Image.open('photo.jpg').convert({mode!r})"]
    if isinstance(dims["W"], int) or isinstance(dims["H"], int):
        width = dims["W"] if isinstance(dims["W"], int) else "image.width"
        height = dims["H"] if isinstance(dims["H"], int) else "image.height"
        lines.append(f"image = image.resize(({width}, {height}), Image.BILINEAR)")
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
