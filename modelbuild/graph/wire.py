"""An ONNX file's protobuf, one tensor at a time.

To parse a model whole takes a second copy of it in memory, and to serialize it takes three more.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, BinaryIO

from modelbuild.api.lazy import onnx

PIECE = 2**20
"""Bytes that are not worth taking apart."""
VARINT, DELIMITED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}
"""By wire type."""


def read(path: Path, with_weights: bool) -> onnx.ModelProto | None:
    """None if the file is no such message. Unless `with_weights`, initializers past `PIECE` have no data."""
    from google.protobuf.message import DecodeError

    model = onnx.ModelProto()
    with path.open("rb") as file:
        try:
            _merge(file, path.stat().st_size, model, with_weights)
        except (DecodeError, ValueError):
            return None
    return model


def write(model: onnx.ModelProto, path: Path) -> None:
    """The bytes of a deterministic serialization, less the fields of the model and graph that onnx lacks."""
    graph_field, tensor_field = model.GRAPH_FIELD_NUMBER, model.graph.INITIALIZER_FIELD_NUMBER
    before_graph, after_graph = _around(model, graph_field)
    before_tensors, after_tensors = _around(model.graph, tensor_field)
    sizes = [tensor.ByteSize() for tensor in model.graph.initializer]
    heads = [_head(tensor_field, size) for size in sizes]
    graph_size = sum(sizes) + sum(map(len, (before_tensors, *heads, after_tensors)))
    with path.open("wb") as file:
        file.writelines((before_graph, _head(graph_field, graph_size), before_tensors))
        for head, tensor in zip(heads, model.graph.initializer, strict=True):
            file.writelines((head, tensor.SerializeToString(deterministic=True)))
        file.writelines((after_tensors, after_graph))


def _merge(file: BinaryIO, end: int, message: Any, with_weights: bool) -> None:
    """Parsing a message's fields one after another gives what parsing them together does."""
    while end - (start := file.tell()) > PIECE:
        number, size = _read_head(file)
        if (stop := file.tell() + size) > end:
            raise ValueError("a field ends after its message")
        field = message.DESCRIPTOR.fields_by_number.get(number)
        large = field.name if field and size > PIECE else ""
        if large == "graph":
            _merge(file, stop, message.graph, with_weights)
        elif large == "initializer" and not with_weights:
            _merge(file, stop, message.initializer.add(), with_weights)
        elif large.endswith("_data"):
            file.seek(stop)
        else:
            file.seek(start)
            message.MergeFromString(file.read(stop - start))
    message.MergeFromString(file.read(end - start))


def _read_head(file: BinaryIO) -> tuple[int, int]:
    """A field's number, and how many of its bytes are still to come."""
    number, kind = divmod(_read_varint(file), 8)
    if kind in FIXED_SIZES:
        return number, FIXED_SIZES[kind]
    if kind not in (VARINT, DELIMITED):
        raise ValueError("ONNX has no such wire type")
    value = _read_varint(file)
    return number, value if kind == DELIMITED else 0


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 64, 7):
        (byte,) = file.read(1)
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError("a number is longer than 64 bits")


def _around(message: Any, number: int) -> tuple[bytes, bytes]:
    """The fields before the one with that number, and those after it."""
    fields = message.ListFields()
    before = {field.name: value for field, value in fields if field.number < number}
    after = {field.name: value for field, value in fields if field.number > number}
    first, second = (type(message)(**part).SerializeToString(deterministic=True) for part in (before, after))
    return first, second


def _head(number: int, size: int) -> bytes:
    """The tag and the length of a field whose number is below 16."""
    *low, high = (size >> shift & 127 for shift in range(0, max(size.bit_length(), 1), 7))
    return bytes([number * 8 + DELIMITED, *(septet | 128 for septet in low), high])
