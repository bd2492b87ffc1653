"""ONNX files, with or without their weights in side files."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.graph import file_kinds, walk, wire

MODEL = "model.onnx"
"""What the graph is called in the folder that one step hands to the next."""
WEIGHTS = "weights.data"
INLINE_LIMIT = 1_500_000_000
"""Bytes of weights past which they go to a side file: protobuf stops at 2 GiB."""


def load(path: Path) -> onnx.ModelProto:
    """The model at `path`, or in that step's folder, with all its weights in memory."""
    path = path / MODEL if path.is_dir() else path
    model = load_structure(path)
    for tensor in external_tensors(model):
        # Not onnx's own loader: it refuses links, and a step's inputs are links into the store.
        entries = {entry.key: entry.value for entry in tensor.external_data}
        side_file = path.parent / side_file_name(tensor)
        if not side_file.is_file():
            raise BuildError(f"the model keeps weights in {entries['location']}, which is not beside it.")
        with side_file.open("rb") as file:
            file.seek(int(entries.get("offset", 0)))
            data = file.read(int(entries.get("length", -1)))
        if len(data) < int(entries.get("length", 0)):
            raise BuildError(f"{entries['location']} is cut short: it ends before the weights {tensor.name}.")
        tensor.raw_data = data
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model


def load_structure(path: Path) -> onnx.ModelProto:
    """The model at `path`, without what it keeps in side files."""
    return _read(path, with_weights=True)


def load_outline(path: Path) -> onnx.ModelProto:
    """The model at `path`, to be looked at and never saved: its large initializers have no data."""
    return _read(path, with_weights=False)


def _read(path: Path, with_weights: bool) -> onnx.ModelProto:
    model = wire.read(path, with_weights)
    if model is None or not model.graph.output or not model.opset_import:
        raise not_a_model(path, "an ONNX model")
    return model


def not_a_model(path: Path, kind: str) -> BuildError:
    """The error for a file that cannot be read as `kind`, saying what it is instead."""
    with path.open("rb") as file:
        start = file.read(256).lstrip().lower()
    if start.startswith(b"version https://git-lfs"):
        cause = "it is a Git LFS pointer. Run `git lfs pull`."
    elif start.startswith((b"<!doctype", b"<html", b"<head")):
        cause = "it is an HTML page. Use the address of the raw file, not of the page that shows it."
    elif not start:
        cause = "it is empty."
    elif (found := file_kinds.identify(path)) and not kind.startswith(found.name):
        cause = found.explained(path)
    else:
        cause = "it is truncated, damaged or of another format."
    return BuildError(f"{path.name} is not {kind}: {cause}")


def external_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    return (tensor for tensor in walk.tensors(model) if tensor.data_location == onnx.TensorProto.EXTERNAL)


def side_file_name(tensor: onnx.TensorProto) -> str:
    """Where `tensor` is kept, from the model's folder, which it may not leave."""
    location = next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
    parts = Path(location.replace("\\", "/"))
    if not location or parts.is_absolute() or ".." in parts.parts:
        raise BuildError(
            f'the weights {tensor.name} are at "{location}", which is outside the model\'s folder.'
        )
    return parts.as_posix()


def is_large(model: onnx.ModelProto) -> bool:
    return sum(map(walk.byte_size, walk.tensors(model))) > INLINE_LIMIT


def save(model: onnx.ModelProto, folder: Path) -> Path:
    """Write `folder`/model.onnx, with a side file only if it needs one. `model` is left as it is."""
    folder.mkdir(parents=True, exist_ok=True)
    if is_large(model):
        with (folder / WEIGHTS).open("wb") as file:

            def write(tensor: onnx.TensorProto, stub: onnx.TensorProto) -> None:
                # Aligned, so that runtimes can map the weights instead of reading them.
                offset = file.seek(-(-file.tell() // 4096) * 4096)
                length = file.write(tensor.raw_data or onnx.numpy_helper.to_array(tensor).tobytes())
                stub.data_location = onnx.TensorProto.EXTERNAL
                for key, value in (("location", WEIGHTS), ("offset", offset), ("length", length)):
                    stub.external_data.add(key=key, value=str(value))

            model = walk.without_weights(model, write)
    wire.write(model, folder / MODEL)
    return folder / MODEL
