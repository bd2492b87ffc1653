"""Static input shapes, for targets that take no others."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import onnx
from modelbuild.api.port import Port
from modelbuild.graph import interface, walk

EXAMPLE_SIZE = 224


def fix_inputs(model: onnx.ModelProto) -> list[str]:
    """Set each dynamic batch to 1, in place, and return the notes that say so.

    The batch is an input's first dimension. Any other dynamic dimension is the user's to choose.
    Declared shapes of other tensors are dropped: they are often stale, and all are worked out again.
    """
    dynamic = {port.name: port for port in interface.inputs(model) if not port.is_static}
    require(port for port in dynamic.values() if not _only_batch_is_dynamic(port))
    for value in model.graph.input:
        if value.name in dynamic:
            value.type.tensor_type.shape.dim[0].dim_value = 1
    standard = {name for node in model.graph.node if node.domain in ("", "ai.onnx") for name in node.output}
    for value in (*model.graph.value_info, *model.graph.output):
        if value.name in standard and value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    for graph in walk.graphs(model.graph):
        if graph is not model.graph:
            graph.ClearField("value_info")
    return [f"the dynamic batch of {name} is fixed at 1" for name in dynamic]


def require(ports: Iterable[Port]) -> None:
    """Refuse inputs of a dynamic size, and show the lines that fix them."""
    if dynamic := [port for port in ports if not port.is_static]:
        raise BuildError(
            f"this target needs fixed sizes, and these are dynamic: {listed(map(str, dynamic))}.\n"
            "Add this to the recipe, with the sizes that you need, in the layout of the model itself:\n"
            f"surgery:\n  - set_shapes: {{{', '.join(map(_example, dynamic))}}}"
        )


def _only_batch_is_dynamic(port: Port) -> bool:
    return port.shape is not None and all(isinstance(dim, int) for dim in port.shape[1:])


def _example(port: Port) -> str:
    shape = port.shape or [1, 3, None, None]
    dims = [dim if isinstance(dim, int) else EXAMPLE_SIZE if axis else 1 for axis, dim in enumerate(shape)]
    name = port.name if re.fullmatch(r"[\w./]+", port.name) else json.dumps(port.name)
    return f"{name}: {dims}"
