"""What kind of file something is, by its content, and how a recipe takes that kind. Nothing is unpickled."""

from __future__ import annotations

import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from modelbuild.graph import wire

HEAD = 4096
"""The bytes by which a file that is no archive is known."""


@dataclass(frozen=True)
class Kind:
    name: str
    way_on: str = ""
    """A sentence. FILE stands for the file's name."""

    def explained(self, path: Path) -> str:
        name = path.name if re.fullmatch(r"[\w.+-]+", path.name) else json.dumps(path.name)
        return f"it is {self.name}. {self.way_on.replace('FILE', name)}".rstrip()


FROM_ORIGINAL = "Start from the model that it was made of."
ONNX = Kind("an ONNX model", "Use `source: {onnx: FILE}`.")
TFLITE = Kind("a TFLite model", "Use `source: {tflite: FILE}`.")
IR = Kind("an OpenVINO IR", "Use `source: {openvino: FILE}`.")
KERAS = Kind("a Keras model", "Use `source: {tensorflow: {graph: FILE}}`.")
GRAPH_DEF = Kind("a TensorFlow graph", KERAS.way_on)
TORCHSCRIPT = Kind("a TorchScript model", "Use `source: {torchscript: FILE}`.")
ULTRALYTICS = Kind("an Ultralytics checkpoint", "Use `source: {ultralytics: FILE}`.")
CHECKPOINT = Kind(
    "a checkpoint",
    "It holds weights and no network. Give the code too: "
    "`source: {torch: {factory: net.py:Net, weights: FILE}}`, with `export.inputs`.",
)
EXPORTED = Kind("a torch.export program", "Pass it to torch.onnx.export, and use `source: {onnx: ...}`.")
SIGNATURES = {
    rb"\x89HDF\r\n": KERAS,
    rb"....TFL3": TFLITE,
    rb"....ORTM": Kind("a model in onnxruntime's own format", FROM_ORIGINAL),
    rb"....ET\d\d": Kind("an ExecuTorch program", FROM_ORIGINAL),
    rb"GGUF": Kind("a GGUF file", FROM_ORIGINAL),
    rb"7767517\s": Kind("an ncnn model", FROM_ORIGINAL),
    rb".{52}\xed\x25\0\0": Kind("a blob", f"`inspect` and `run` take a .blob. {FROM_ORIGINAL}"),
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<net\s": IR,
    rb"\s*<\s*ir_version": Kind("ONNX as text", "Use `source: {onnx_text: FILE}`."),
    # The number that torch.save wrote first, before it wrote archives; and safetensors' table.
    rb"\x80.{1,12}l\xfc\x9cF\xf9 j\xa8P\x19|....\0\0\0\0\{\"": CHECKPOINT,
    rb"\x93NUMPY": Kind("a file of NumPy arrays"),
    rb"\x89PNG|\xff\xd8\xff": Kind("an image"),
    rb"\x08\x01\x12.*serve": Kind(
        "a TensorFlow SavedModel", "Name its folder, in `source: {tensorflow: {graph: ...}}`."
    ),
    rb"\n.{1,5}\n.{1,300}\x12(\x0bPlaceholder|\x05Const)": GRAPH_DEF,
}


def identify(path: Path) -> Kind | None:
    """A file that is cut short may still be known by its start."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(HEAD)
    if head.startswith(b"PK"):
        return _of_archive(path)
    for signature, kind in SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    model = wire.read(path, with_weights=False) if head.startswith(b"\x08") else None
    return ONNX if model and model.graph.output and model.opset_import else None


def _of_archive(path: Path) -> Kind | None:
    try:
        with zipfile.ZipFile(path) as archive:
            # torch puts everything into one folder, which is named for the file.
            inner = {name.partition("/")[2]: name for name in archive.namelist()}
            if "constants.pkl" in inner:
                return TORCHSCRIPT
            if "data.pkl" in inner:
                return ULTRALYTICS if b"ultralytics.nn." in archive.read(inner["data.pkl"]) else CHECKPOINT
            if "archive_format" in inner:
                return EXPORTED
            return KERAS if {"config.json", "metadata.json"} <= set(archive.namelist()) else None
    except (zipfile.BadZipFile, NotImplementedError, RuntimeError):
        return None
