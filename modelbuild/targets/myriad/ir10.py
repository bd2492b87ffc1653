"""The interface of an IR that OpenVINO 2021.4 wrote."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from modelbuild.targets.myriad.network import Network


def restore_interface(xml: Path, network: Network) -> None:
    """Give the IR the model's inputs and outputs, as any release reads them.

    1. Model Optimizer makes an output of each unused result of a Split or a TopK. Those go.
    2. A tensor collects the names of those that were merged into it. A port keeps only its own.
    3. Later releases take the order of the ports from the file's.
    """
    tree = ElementTree.parse(xml)
    (layers,), (edges,) = tree.findall("layers"), tree.findall("edges")
    by_id = {layer.get("id"): layer for layer in layers}
    inputs = {layer.get("name"): layer for layer in layers.iterfind("layer[@type='Parameter']")}
    outputs: dict[str | None, Element] = {}
    wanted = [port.name for port in network.outputs]
    for edge in list(edges):
        producer, reader = by_id[edge.get("from-layer")], by_id[edge.get("to-layer")]
        if reader.get("type") != "Result":
            continue
        if producer.get("name") in wanted:
            outputs[producer.get("name")] = reader
            _name_tensor(producer)
        else:
            edges.remove(edge)
    for layer in inputs.values():
        _name_tensor(layer)

    layers[:] = [
        *(inputs[port.name] for port in network.inputs if port.name in inputs),
        *(layer for layer in layers if layer.get("type") not in ("Parameter", "Result")),
        *(outputs[name] for name in dict.fromkeys(wanted) if name in outputs),
    ]
    ElementTree.indent(tree, "\t")
    tree.write(xml, encoding="utf-8", xml_declaration=True)


def _name_tensor(layer: Element) -> None:
    layer.findall("output/port")[0].set("names", layer.attrib["name"].replace(",", r"\,"))
