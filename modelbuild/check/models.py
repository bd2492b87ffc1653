"""Opening a model by its file's suffix."""

from collections.abc import Callable
from pathlib import Path

from onnx import ModelProto

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.trace import Model
from modelbuild.graph import model as onnx
from modelbuild.sources.tensorflow import model as tensorflow
from modelbuild.targets.openvino import model as openvino
from modelbuild.targets.tflite import model as tflite

FORMATS: dict[str, Callable[[Path], Model]] = {
    ".onnx": onnx.OnnxModel,
    ".pb": tensorflow.FrozenGraph,
    ".tflite": tflite.TfliteModel,
    ".xml": openvino.IrModel,
}


def open_model(path: Path | ModelProto) -> Model:
    """The model in a file, in a step's folder or in memory."""
    if not isinstance(path, Path) or path.is_dir():
        return onnx.OnnxModel(path)
    suffix = path.suffix.lower()
    if suffix not in FORMATS:
        advice = " A blob runs only on a device: build with `keep_ir: true`, and give NAME.myriad.xml."
        raise BuildError(
            f"{path.name} cannot be compared: give one of {listed(FORMATS)}."
            + (advice if suffix.endswith("blob") else "")
        )
    return FORMATS[suffix](path)
