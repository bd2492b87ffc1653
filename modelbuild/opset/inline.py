"""Replacing the calls of a model's local functions by their bodies."""

from __future__ import annotations

from modelbuild.errors import BuildError
from modelbuild.graph import interface, walk
from modelbuild.lazy import onnx
from modelbuild.opset import versions


def inline(model: onnx.ModelProto) -> None:
    """Inline every local function, in place."""
    if not model.functions:
        return
    from onnx import inliner

    imports = {entry.domain: entry.version for entry in model.opset_import}
    for function in model.functions:
        for entry in function.opset_import:
            if entry.domain not in imports:
                imports[entry.domain] = entry.version
                model.opset_import.append(entry)
            elif not entry.domain:
                _check_same(function, entry.version, interface.opset(model))
                # The inliner passes over a function that names another version.
                entry.version = imports[""]
    try:
        inlined = inliner.inline_local_functions(walk.without_weights(model, lambda tensor, stub: None))
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise BuildError(f"the model's local functions cannot be inlined: {error}.") from None
    if inlined.functions:
        raise BuildError(
            f"the local function {inlined.functions[0].name} imports other opsets than the model."
        )
    model.ClearField("functions")
    for field in ("node", "value_info"):
        model.graph.ClearField(field)
        getattr(model.graph, field).extend(getattr(inlined.graph, field))


def _check_same(function: onnx.FunctionProto, own: int, opset: int) -> None:
    """ONNX lets a function import another opset only if its operators are the same in both."""
    for graph in walk.graphs(onnx.GraphProto(node=function.node)):
        for op in (node.op_type for node in graph.node if not node.domain):
            if op in versions.history() and versions.next_change(op, own, opset):
                raise BuildError(
                    f"the local function {function.name} is in opset {own} and the model in opset {opset}, "
                    f"where {op} is another operator. Export the model again."
                )
