"""Python that feeds a recipe's artifacts. Names go in as literals, so none can become code."""

from typing import Any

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


def feeds(manifest: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The color and layout that the application sends, for each input that is preprocessed."""
    sections = manifest["recipe"].get("preprocess", {})
    return {name: section["feed"] for name, section in sections.items()}


def snippets(manifest: dict[str, Any]) -> dict[str, str]:
    """A whole program for each artifact that a runtime loads, to be run in the artifacts' folder."""
    images = feeds(manifest)
    lines = ["import numpy as np", *(["from PIL import Image"] if images else []), "", "inputs = {}"]
    for port in manifest["inputs"]:
        lines += _image(port, images[port["name"]]) if port["name"] in images else [_tensor(port)]
    return {
        file: "\n".join([*lines, "", runner.format(file=file)])
        for file in manifest["artifacts"]
        for suffix, runner in RUNNERS.items()
        if file == manifest["name"] + suffix
    }


def _tensor(port: dict[str, Any]) -> str:
    shape = [
        dim if isinstance(dim, int) else DYNAMIC_SIZE if axis else 1
        for axis, dim in enumerate(port["shape"] or [])
    ]
    return f"inputs[{port['name']!r}] = np.zeros({shape}, {port['dtype']!r})  # your data"


def _image(port: dict[str, Any], feed: dict[str, Any]) -> list[str]:
    dims = dict(zip(feed["layout"], port["shape"], strict=True))
    lines = [f"image = Image.open('photo.jpg').convert({'L' if feed['color'] == 'GRAY' else 'RGB'!r})"]
    if isinstance(dims["W"], int) or isinstance(dims["H"], int):
        width = dims["W"] if isinstance(dims["W"], int) else "image.width"
        height = dims["H"] if isinstance(dims["H"], int) else "image.height"
        lines.append(f"image = image.resize(({width}, {height}), Image.BILINEAR)")
    lines.append(f"pixels = np.atleast_3d(np.asarray(image, {port['dtype']!r}))  # 0 to 255")
    if feed["color"] == "BGR":
        lines.append("pixels = pixels[..., ::-1]  # BGR")
    if feed["layout"].endswith("CHW"):
        lines.append("pixels = pixels.transpose(2, 0, 1)  # planar")
    batch = f" * {dims['N']}" if isinstance(dims["N"], int) and dims["N"] > 1 else ""
    return [*lines, f"inputs[{port['name']!r}] = np.array([pixels]{batch})"]
