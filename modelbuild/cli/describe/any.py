"""Describing a model by its file's suffix."""

from collections.abc import Callable
from pathlib import Path

from modelbuild.api.description import Description
from modelbuild.api.errors import BuildError, listed
from modelbuild.graph import describe as onnx
from modelbuild.sources.tensorflow import describe as tensorflow
from modelbuild.sources.tensorflow import graphdef
from modelbuild.targets.myriad import describe as myriad
from modelbuild.targets.openvino import describe as openvino
from modelbuild.targets.tflite import describe as tflite

FORMATS: dict[str, Callable[[Path], Description]] = {
    ".onnx": onnx.describe,
    ".tar.gz": onnx.describe_archive,
    ".xml": openvino.describe,
    ".blob": myriad.describe,
    ".superblob": myriad.describe,
    ".rvc2.tar.xz": myriad.describe_archive,
    ".tflite": tflite.describe,
    ".pb": tensorflow.describe,
}


def describe(path: Path) -> Description:
    """`path` may also be the folder of a SavedModel."""
    if path.is_dir():
        if not (path / graphdef.SAVED_MODEL).is_file():
            raise BuildError(f"{path} is a folder with no {graphdef.SAVED_MODEL}. Name a model's file.")
        path = path / graphdef.SAVED_MODEL
    for suffix, read in FORMATS.items():
        if path.name.lower().endswith(suffix):
            return read(path)
    raise BuildError(f"{path.name} is of no kind that can be read: give one of {listed(FORMATS)}.")
