"""An OpenVINO IR of any version, from its .xml alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from modelbuild.api.description import Description, Node, TensorInfo, elements
from modelbuild.graph import files

_DTYPES = {"FP": "float", "BF": "bfloat", "I": "int", "U": "uint", "BOOL": "bool"}


def describe(path: Path) -> Description:
    try:
        net = ElementTree.parse(path).getroot()
        nodes = list(_nodes(net, None)) if net.tag == "net" else []
        version = int(net.get("version", ""))
        own = [node for node in nodes if node.within is None]
        inputs = [node.outputs[0] for node in own if node.op in ("Parameter", "Input")]
        outputs = [node.inputs[0] for node in own if node.op == "Result"]
    except (ElementTree.ParseError, LookupError, ValueError):
        nodes = []
    if not nodes:
        raise files.not_a_model(path, "an OpenVINO IR")
    parameters = elements(tensor for node in nodes for tensor in node.outputs if tensor.constant)
    computing = [node for node in nodes if node.op not in ("Parameter", "Input", "Const", "Result")]
    return Description("openvino", inputs, outputs, {"ir_version": version}, computing, parameters)


def _nodes(graph: Element, within: str | None) -> Iterator[Node]:
    layers = graph.findall("layers/layer")
    made = {
        (layer.get("id"), port.get("id")): _tensor(layer, port, index)
        for layer in layers
        for index, port in enumerate(layer.findall("output/port"))
    }
    sources = {
        (edge.get("to-layer"), edge.get("to-port")): made[edge.get("from-layer"), edge.get("from-port")]
        for edge in graph.findall("edges/edge")
    }
    for layer in layers:
        key, name, data = layer.get("id"), layer.get("name", ""), layer.find("data")
        inputs = [sources[key, port.get("id")] for port in layer.findall("input/port")]
        outputs = [made[key, port.get("id")] for port in layer.findall("output/port")]
        yield Node(name, layer.attrib["type"], inputs, outputs, {} if data is None else data.attrib, within)
        for child in layer:
            if child.tag.endswith("body"):
                yield from _nodes(child, f"{name}.{child.tag}")


def _tensor(layer: Element, port: Element, index: int) -> TensorInfo:
    """A tensor with several names, or none, goes by its layer's if it can."""
    own = layer.get("name", "") + (f".{index}" if index else "")
    names = [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", port.get("names", "")) if name]
    precision = port.get("precision", layer.get("precision", "unknown"))
    dtype = re.sub(r"^[A-Z]+", lambda kind: _DTYPES.get(kind[0], kind[0].lower()), precision)
    shape: list[int | str | None] = [
        int(dim.text) if dim.text and dim.text.isdigit() else None for dim in port.findall("dim")
    ]
    return TensorInfo(
        own if own in names or not names else names[0], dtype, shape, layer.get("type") == "Const"
    )
