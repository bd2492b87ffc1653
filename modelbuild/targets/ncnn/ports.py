"""Giving pnnx's in0, out0... the graph's own names, and shapes that follow one rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.port import Port
from modelbuild.graph.names import dispenser
from modelbuild.targets.ncnn import param
from modelbuild.targets.ncnn.param import Layer

MOST_AXES = 4
LONGEST_NAME = 255


def shape(port: Port) -> list[int]:
    """Without a first axis of 1, and without further axes of 1 if there are more than ncnn has."""
    sizes: list[Any] = list(port.shape or [1])
    if len(sizes) > 1 and sizes[0] == 1:
        del sizes[0]
    while len(sizes) > MOST_AXES and 1 in sizes:
        sizes.remove(1)
    return sizes


def check(ports: Sequence[Port]) -> None:
    for port in ports:
        if (
            len(port.name.split()) != 1
            or port.name.strip() != port.name
            or len(port.name.encode()) > LONGEST_NAME
        ):
            raise BuildError(
                f'ncnn cannot hold the name "{port.name}": it has a space, or over {LONGEST_NAME} bytes. '
                "Give it another with the surgery step `rename`."
            )
        if not port.is_static or 0 in shape(port) or len(shape(port)) > MOST_AXES:
            raise BuildError(
                f"ncnn cannot hold {port}: it needs fixed sizes, on at most {MOST_AXES} axes and a batch. "
                "Cut the graph before it with the surgery step `extract`."
            )


def restore(layers: list[Layer], inputs: Sequence[Port], outputs: Sequence[Port]) -> list[Layer]:
    """Each output gets a last layer of its own, so that ncnn lists them all, in order, with their shapes."""
    unique = dispenser({port.name for port in (*inputs, *outputs)})
    names = {name: unique(name) for layer in layers for name in layer.outputs}
    names |= {f"in{index}": port.name for index, port in enumerate(inputs)}
    for layer in layers:
        layer.inputs = [names[name] for name in layer.inputs]
        layer.outputs = [names[name] for name in layer.outputs]
    first = [
        Layer("Input", f"in{index}", [], [port.name], param.sizes(shape(port)))
        for index, port in enumerate(inputs)
    ]
    last = []
    for index, port in enumerate(outputs):
        parameters = param.sizes(shape(port)) | param.hint(shape(port))
        last.append(Layer("Reshape", f"out{index}_shape", [names[f"out{index}"]], [port.name], parameters))
    return [*first, *(layer for layer in layers if layer.kind != "Input"), *last]
