"""FP16 weights for only the later layers of an IR version 10. Model Optimizer converts all or none."""

from __future__ import annotations

import copy
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from modelbuild.api.lazy import np
from modelbuild.graph import walk
from modelbuild.graph.float16 import LARGEST


def compress_after(xml: Path, tensors: set[str]) -> None:
    """Edit an FP32 IR to hold its weights in FP16, but for those of all that leads to these tensors."""
    tree, binary = ElementTree.parse(xml), xml.with_suffix(".bin")
    (layers,), (edges,) = tree.findall("layers"), tree.findall("edges")
    kept, old, new = _leading_to(tensors, layers, edges), binary.read_bytes(), bytearray()
    spare = 1 + max(int(layer.attrib["id"]) for layer in layers)
    for layer in layers.findall("layer[@type='Const']"):
        (data,) = layer.findall("data")
        content = old[(start := int(data.attrib["offset"])) : start + int(data.attrib["size"])]
        if layer.get("id") not in kept and data.get("element_type") == "f32" and len(content) > walk.SMALL:
            values = np.frombuffer(content, np.float32)
            if np.abs(values).max() <= LARGEST:
                content = values.astype(np.float16).tobytes()
                data.set("element_type", "f16")
                layers.append(_widening(layer, str(spare := spare + 1), edges))
        data.attrib |= {"offset": str(len(new)), "size": str(len(content))}
        new += content
    binary.write_bytes(new)
    ElementTree.indent(tree, "\t")
    tree.write(xml, encoding="utf-8", xml_declaration=True)


def _leading_to(tensors: set[str], layers: Element, edges: Element) -> set[str | None]:
    def names(layer: Element) -> list[str]:
        return [name for port in layer.iterfind("output/port") for name in port.get("names", "").split(",")]

    found = {layer.get("id") for layer in layers if not tensors.isdisjoint(names(layer))}
    while more := {edge.get("from-layer") for edge in edges if edge.get("to-layer") in found} - found:
        found |= more
    return found


def _widening(constant: Element, new_id: str, edges: Element) -> Element:
    """A Convert to FP32 that takes over the constant's number and its readers."""
    old_id, (port,) = constant.attrib["id"], constant.findall("output/port")
    convert = Element(
        "layer", id=old_id, name=f"{constant.get('name')}/f32", type="Convert", version="opset1"
    )
    SubElement(convert, "data", destination_type="f32")
    taken = SubElement(SubElement(convert, "input"), "port", id=str(int(port.attrib["id"]) + 1))
    taken.extend(copy.deepcopy(port))
    SubElement(convert, "output").append(copy.deepcopy(port))
    constant.set("id", new_id)
    port.attrib = {"id": port.attrib["id"], "precision": "FP16"}
    ends = {"from-layer": new_id, "from-port": port.attrib["id"], "to-layer": old_id}
    SubElement(edges, "edge", ends | {"to-port": taken.attrib["id"]})
    return convert
