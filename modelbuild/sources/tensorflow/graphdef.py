"""Reading a frozen TensorFlow graph or a SavedModel without TensorFlow.

Only the fields of TensorFlow's messages that describe a graph are declared. Weights are skipped.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

from modelbuild.api.port import Port
from modelbuild.graph import files

SAVED_MODEL = "saved_model.pb"

_MESSAGES = {
    "SavedModel": "2 *MetaGraph meta_graphs",
    "MetaGraph": "2 Graph graph, 5 *SignatureEntry signatures",
    "SignatureEntry": "1 string key, 2 Signature value",
    "Signature": "1 *PortEntry inputs, 2 *PortEntry outputs",
    "PortEntry": "1 string key, 2 TensorInfo value",
    "TensorInfo": "1 string name, 2 int32 dtype, 3 Shape shape",
    "Graph": "1 *Node node, 2 Library library",
    "Library": "1 *Function function",
    "Function": "1 Name signature, 3 *Node node",
    "Name": "1 string name",
    "Node": "1 string name, 2 string op, 3 *string input, 5 *AttrEntry attr",
    "AttrEntry": "1 string key, 2 Attr value",
    "Attr": "1 List list, 2 bytes s, 3 int64 i, 4 float f, 5 bool b, 6 int32 type, 7 Shape shape, "
    "8 Tensor tensor, 10 Name func",
    "List": "2 *bytes s, 3 *int64 i, 4 *float f, 5 *bool b, 6 *int32 type, 7 *Shape shape, 9 *Name func",
    "Tensor": "1 int32 dtype, 2 Shape shape",
    "Shape": "2 *Dim dim, 3 bool unknown_rank",
    "Dim": "1 int64 size",
}
"""Each field's number, type and name. A star marks a repeated field."""
_DTYPES = {
    1: "float32",
    2: "float64",
    3: "int32",
    4: "uint8",
    5: "int16",
    6: "int8",
    7: "string",
    8: "complex64",
    9: "int64",
    10: "bool",
    11: "qint8",
    12: "quint8",
    13: "qint32",
    14: "bfloat16",
    17: "uint16",
    18: "complex128",
    19: "float16",
    20: "resource",
    21: "variant",
    22: "uint32",
    23: "uint64",
}


def read_frozen(path: Path) -> Any:
    """The GraphDef in a .pb file."""
    graph = _parse("Graph", path)
    if not graph.node or not all(node.name and node.op for node in graph.node):
        raise files.not_a_model(path, "a TensorFlow graph")
    return graph


def read_saved(path: Path) -> Any:
    """The first MetaGraphDef in a saved_model.pb."""
    model = _parse("SavedModel", path)
    if not model.meta_graphs or not model.meta_graphs[0].graph.node:
        raise files.not_a_model(path, "a TensorFlow SavedModel")
    return model.meta_graphs[0]


def placeholders(graph: Any) -> list[Port]:
    ports = []
    for node in graph.node:
        if node.op == "Placeholder":
            given = attributes(node)
            ports.append(Port(f"{node.name}:0", given.get("dtype", "unknown"), given.get("shape")))
    return ports


def attributes(node: Any) -> dict[str, Any]:
    """As plain data. A tensor is a Port with no name, and a function its name."""
    found: dict[str, Any] = {}
    for entry in node.attr:
        is_list = entry.value.HasField("list")
        for field, value in (entry.value.list if is_list else entry.value).ListFields():
            found[entry.key] = (
                [_plain(field.name, x) for x in value] if is_list else _plain(field.name, value)
            )
    return dict(sorted(found.items()))


def port(name: str, tensor: Any) -> Port:
    return Port(name, _plain("type", tensor.dtype), _plain("shape", tensor.shape))


def _plain(field: str, value: Any) -> Any:
    match field:
        case "s":
            return value.decode(errors="replace")
        case "type":
            return _DTYPES.get(value, "unknown")
        case "shape":
            return None if value.unknown_rank else [dim.size if dim.size >= 0 else None for dim in value.dim]
        case "tensor":
            return port("", value)
        case "func":
            return value.name
    return value


def _parse(message: str, path: Path) -> Any:
    """The message in the file, or an empty one."""
    from google.protobuf.message import DecodeError

    try:
        parsed = _classes()[message].FromString(path.read_bytes())
        # Text that is not UTF-8 comes back as bytes, and shows that the file is of another kind.
        is_text = all(isinstance(node.op, str) for node in getattr(parsed, "node", ()))
        return parsed if is_text else _classes()[message]()
    except DecodeError:
        return _classes()[message]()


@cache
def _classes() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="graphdef.proto")
    for message, fields in _MESSAGES.items():
        declared = file.message_type.add(name=message)
        for number, kind, name in map(str.split, fields.split(",")):
            field = declared.field.add(name=name, number=int(number))
            field.label = kinds.LABEL_REPEATED if kind[0] == "*" else kinds.LABEL_OPTIONAL
            if (kind := kind.lstrip("*")) in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, kind
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
