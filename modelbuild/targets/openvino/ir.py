"""Converting to the IR of today's OpenVINO, and writing it reproducibly."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.graph import files, qoperator, walk
from modelbuild.graph.branches import fold_branches
from modelbuild.graph.float16 import LARGEST

_COUNTED = re.compile(r"(?<![^/])([A-Z][A-Za-z0-9]*)_\d+")
"""A name that OpenVINO makes up: an operator's type, and a count of all the nodes of the process."""


def convert(folder: Path, scratch: Path) -> Any:
    """The `openvino.Model` of a step's model.onnx, with its constants folded."""
    import openvino

    path = folder / files.MODEL
    outline = files.load_outline(path)
    has_branches = any(node.op_type == "If" for node in walk.nodes(outline))
    if has_branches or qoperator.is_used(outline) or (folder / files.WEIGHTS).exists():
        # The reader refuses weights behind a link, as those in the store are, and invalid dead branches.
        qoperator.to_qdq(readable := fold_branches(files.load(folder)))
        path = files.save(readable, scratch)
    try:
        model = openvino.convert_model(path)
    except Exception as error:  # its errors share no base class
        raise BuildError(f"OpenVINO cannot convert the model: {cause(error)}") from None
    declared = {value.name for value in (*outline.graph.input, *outline.graph.output)}
    for port in (*model.inputs, *model.outputs):
        # A tensor collects the names of those merged into it, and `any_name` could be one of them.
        port.tensor.set_names(port.names & declared)
    return model


def compress_after(model: Any, tensors: set[str]) -> None:
    """Hold the weights in FP16, but for those of all that leads to these tensors."""
    from openvino import Type, opset13

    kept: set[str] = set()
    for node in reversed(model.get_ordered_ops()):
        if node.name in kept or any(output.names & tensors for output in node.outputs()):
            kept.update(value.node.name for value in node.input_values())
            continue
        is_float = node.get_type_name() == "Constant" and node.get_element_type() == Type.f32
        if is_float and node.data.nbytes > walk.SMALL and abs(node.data).max() <= LARGEST:
            half = opset13.constant(node.data.astype("float16"))
            node.output(0).replace(opset13.convert(half, Type.f32).output(0))


def save(model: Any, xml: Path, fp16: bool = False) -> None:
    """Write `xml` and its .bin, whose bytes do not depend on what the process has done before."""
    import openvino

    _renumber(model)
    openvino.save_model(model, xml, compress_to_fp16=fp16)


def _renumber(model: Any) -> None:
    nodes = model.get_ordered_ops()
    # A node that is named for one of the source's tensors has not been counted, whatever it looks like.
    tensors = {name for node in nodes for output in node.outputs() for name in output.names}
    for index, node in enumerate(nodes):
        if node.friendly_name not in tensors:
            node.friendly_name = _COUNTED.sub(rf"\1_{index}", node.friendly_name)


def cause(error: Exception) -> str:
    """OpenVINO's message, without the source files that it passed through."""
    text = re.sub(r"(Exception from|Check '.*?' failed at) \S+:\d+:", "", str(error))
    text = text.split("To facilitate the conversion")[0].split("Recommendation:")[0]
    return " ".join(text.split())[:600]
