"""Giving pnnx's in0, out0... the graph's own names, and shapes that follow one rule.

Left alone, a port loses whichever axis pnnx takes for the batch, or none.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.port import Port
from modelbuild.graph.names import dispenser
from modelbuild.targets.ncnn import param
from modelbuild.targets.ncnn.param import Layer

MOST_AXES = 4
LONGEST_NAME = 255
NO_BATCH = 233
READS_BATCH, WRITES_BATCH = "12", "13"
"""A Reshape's parameters for the axis that stands for the batch of its input, and of its output."""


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


def restore(
    layers: list[Layer], inputs: Sequence[Port], outputs: Sequence[Port], batch_axes: Mapping[str, int]
) -> list[Layer]:
    """Each output gets a last layer of its own, so that ncnn lists them all, in order, with their shapes."""
    unique = dispenser({port.name for port in (*inputs, *outputs)})
    inner = {name: unique(name) for layer in layers for name in layer.outputs}
    first, last = [], []
    for index, port in enumerate(inputs):
        blob, axis = f"in{index}", batch_axes.get(f"in{index}", NO_BATCH)
        first.append(Layer("Input", blob, [], [port.name], param.sizes(shape(port))))
        theirs, batch = _as_pnnx_has_it(port, axis, WRITES_BATCH)
        if theirs == shape(port) and not batch:
            inner[blob] = port.name
        else:
            first.append(
                Layer("Reshape", f"{blob}_shape", [port.name], [inner[blob]], param.sizes(theirs) | batch)
            )
    for layer in layers:
        layer.inputs, layer.outputs = (
            [inner[name] for name in names] for names in (layer.inputs, layer.outputs)
        )
    for index, port in enumerate(outputs):
        blob = f"out{index}"
        _, batch = _as_pnnx_has_it(port, batch_axes.get(blob, NO_BATCH), READS_BATCH)
        parameters = param.sizes(shape(port)) | batch | param.hint(shape(port))
        last.append(Layer("Reshape", f"{blob}_shape", [inner[blob]], [port.name], parameters))
    return [*first, *(layer for layer in layers if layer.kind != "Input"), *last]


def _as_pnnx_has_it(port: Port, axis: int, key: str) -> tuple[list[int], dict[str, str]]:
    """A batch of one is simply absent. A larger one takes a parameter, which older runtimes ignore."""
    sizes: list[Any] = list(port.shape or [1])
    if axis >= len(sizes):
        return sizes[-MOST_AXES:], {}
    if sizes[axis] == 1:
        return sizes[:axis] + sizes[axis + 1 :] or [1], {}
    return sizes, {key: str(axis)}
