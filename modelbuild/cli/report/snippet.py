"""Python that feeds a recipe's artifacts. Names go in as literals, so none can become code."""

from dataclasses import dataclass
from typing import Any

from modelbuild.api.port import Port
from modelbuild.edit.preprocess.options import Preprocess
from modelbuild.edit.preprocess.pipeline import Pipeline, Side

DYNAMIC_SIZE = 224
"""What stands for a dynamic dimension, other than the batch, in an input that is not an image."""

RUNNERS = {
    ".onnx": """\
import onnxruntime

outputs = onnxruntime.InferenceSession({file!r}).run(None, inputs)""",
    ".xml": """\
import openvino

outputs = openvino.compile_model({file!r}, "CPU")(inputs)""",
    ".tflite": """\
from ai_edge_litert.interpreter import Interpreter

interpreter = Interpreter({file!r})
for port in interpreter.get_input_details():
    interpreter.resize_tensor_input(port["index"], inputs[port["name"]].shape)
interpreter.allocate_tensors()
for port in interpreter.get_input_details():
    interpreter.set_tensor(port["index"], inputs[port["name"]])
interpreter.invoke()
outputs = [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]""",
    ".blob": """\
import depthai

# For a NeuralNetwork node's setBlob. Running it takes a device.
blob = depthai.OpenVINO.Blob({file!r})""",
}


@dataclass(frozen=True)
class Picture:
    """An input that takes an image. Its `color` is None if the recipe does not say."""

    color: str | None
    layout: str
    white: float


def pictures(manifest: dict[str, Any]) -> dict[str, Picture]:
    """The preprocessed inputs that take an image, as the application sends it."""
    found = {}
    for name, section in manifest["recipe"].get("preprocess", {}).items():
        port = next(Port(**port) for port in manifest["inputs"] if port["name"] == name)
        options = Preprocess.model_validate(section)
        feed, model = options.feed, options.model
        side = Side(port, feed.color or model.color, feed.layout or model.layout or "NCHW")
        if len(port.shape or ()) == 4 and side.dim("C") in (1, 3):
            _, white = Pipeline(side, side, options).feed_range or (0, 1)
            white = 255 if port.dtype == "uint8" else white
            found[name] = Picture(side.color, side.layout, white)
    return found


def snippets(manifest: dict[str, Any]) -> dict[str, str]:
    """A whole program for each artifact that a runtime loads, to be run in the artifacts' folder."""
    images = pictures(manifest)
    lines = ["import numpy as np", *(["from PIL import Image"] if images else []), "", "inputs = {}"]
    for port in manifest["inputs"]:
        lines += _image(port, images[port["name"]]) if port["name"] in images else [_tensor(port)]
    return {
        file: "\n".join([*lines, "", runner.format(file=file)])
        for suffix, runner in RUNNERS.items()
        if (file := manifest["name"] + suffix) in manifest["artifacts"]
    }


def _tensor(port: dict[str, Any]) -> str:
    shape = [
        dim if isinstance(dim, int) else DYNAMIC_SIZE if axis else 1
        for axis, dim in enumerate(port["shape"] or [])
    ]
    return f"inputs[{port['name']!r}] = np.zeros({shape}, {port['dtype']!r})  # your data"


def _image(port: dict[str, Any], picture: Picture) -> list[str]:
    dims = dict(zip(picture.layout, port["shape"], strict=True))
    lines = [f"image = Image.open('photo.jpg').convert({'L' if dims['C'] == 1 else 'RGB'!r})"]
    if isinstance(dims["W"], int) or isinstance(dims["H"], int):
        width = dims["W"] if isinstance(dims["W"], int) else "image.width"
        height = dims["H"] if isinstance(dims["H"], int) else "image.height"
        lines.append(f"image = image.resize(({width}, {height}), Image.BILINEAR)")
    white = f"{picture.white:g}"
    scale = "" if picture.white == 255 else f" * {white} / 255"
    lines.append(f"pixels = np.atleast_3d(np.asarray(image, {port['dtype']!r})){scale}  # 0 to {white}")
    if picture.color == "BGR":
        lines.append("pixels = pixels[..., ::-1]  # BGR")
    if picture.layout == "NCHW":
        lines.append("pixels = pixels.transpose(2, 0, 1)  # planar")
    batch = f" * {dims['N']}" if isinstance(dims["N"], int) and dims["N"] > 1 else ""
    return [*lines, f"inputs[{port['name']!r}] = np.array([pixels]{batch})"]
