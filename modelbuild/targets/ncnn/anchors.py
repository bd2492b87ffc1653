"""Telling pnnx which axis is the batch.

It knows only for layers such as convolutions, and guesses from there, or not at all. An LRN that changes
nothing is such a layer. So one is put after each input, and around each node that has a real batch, and is
taken out of the converted file again.
"""

from __future__ import annotations

from typing import Any

from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.graph import names
from modelbuild.targets.ncnn.param import Layer

ALPHA = 2.0**-100
"""Marks our LRNs."""


def add(model: onnx.ModelProto) -> None:
    graph, unique, make = model.graph, names.fresh(model), onnx.helper.make_node
    shapes = {
        value.name: Port.of(value).shape or [] for value in (*graph.input, *graph.value_info, *graph.output)
    }
    constants = {tensor.name for tensor in graph.initializer}
    nodes = []

    def reshaped(name: str, shape: object) -> str:
        sizes = onnx.numpy_helper.from_array(np.array(shape, np.int64), unique("anchor/shape"))
        graph.initializer.append(sizes)
        nodes.append(make("Reshape", [name, sizes.name], [unique("anchor")]))
        return nodes[-1].output[0]

    def anchored(name: str, shape: list[Any]) -> str:
        is_image = len(shape) == 4 and shape[0] == 1
        source = name if is_image else reshaped(name, [1, 1, 1, -1])
        # Equal ones would be merged.
        nodes.append(
            make("LRN", [source], [result := unique("anchor")], size=1, alpha=ALPHA, beta=len(nodes) + 1.0)
        )
        return result if is_image else reshaped(result, shape)

    def has_batch(name: str) -> bool:
        return name not in constants and (shapes.get(name) or [1])[0] != 1

    renamed = {value.name: anchored(value.name, shapes[value.name]) for value in graph.input}
    for node in graph.node:
        is_batched = node.op_type != "Reshape" and has_batch(node.output[0])
        for index, name in enumerate(node.input):
            # pnnx crashes on an output that is an input too, or another output.
            is_needed = (is_batched and has_batch(name)) or (node.op_type == "Identity" and name in shapes)
            source = renamed.get(name, name)
            node.input[index] = anchored(source, shapes[name]) if is_needed else source
        nodes.append(node)
        if is_batched:
            renamed[node.output[0]] = anchored(node.output[0], shapes[node.output[0]])
    ordered = onnx.GraphProto(node=nodes)
    graph.ClearField("node")
    graph.node.extend(ordered.node)


def removed(layers: list[Layer]) -> list[Layer]:
    kept = []
    sources: dict[str, str] = {}
    for layer in layers:
        layer.inputs = [sources.get(name, name) for name in layer.inputs]
        if layer.kind == "LRN" and 0 < float(layer.parameters.get("2", 1)) < 2 * ALPHA:
            sources[layer.outputs[0]] = layer.inputs[0]
        else:
            kept.append(layer)
    return kept
