"""The interface of an IR that OpenVINO 2021.4 wrote."""

from pathlib import Path
from xml.etree import ElementTree

from modelbuild.targets.myriad.network import Network


def restore_interface(xml: Path, network: Network) -> None:
    """Put the inputs and outputs in the model's order, which later releases take from the file's."""
    tree = ElementTree.parse(xml)
    (layers,) = tree.iterfind("layers")
    names = {layer.get("id"): layer.get("name") for layer in layers}
    producers = {edge.get("to-layer"): names[edge.get("from-layer")] for edge in tree.iterfind("edges/edge")}
    inputs = {port.name: index for index, port in enumerate(network.inputs)}
    outputs = {port.name: index for index, port in enumerate(network.outputs)}

    def place(layer: ElementTree.Element) -> tuple[int, int]:
        if layer.get("type") == "Parameter":
            return 0, inputs.get(layer.get("name", ""), 0)
        if layer.get("type") == "Result":
            return 2, outputs.get(producers[layer.get("id")] or "", 0)
        return 1, 0

    layers[:] = sorted(layers, key=place)
    ElementTree.indent(tree, "\t")
    tree.write(xml, encoding="utf-8", xml_declaration=True)
