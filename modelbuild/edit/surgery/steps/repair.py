"""The step `repair`."""

from __future__ import annotations

import contextlib
from collections import defaultdict

from modelbuild.api.errors import listed
from modelbuild.api.lazy import onnx
from modelbuild.api.options import Options
from modelbuild.edit.surgery import declarations
from modelbuild.edit.surgery.editor import InPlaceEditor
from modelbuild.edit.surgery.faults import doubles, operators, structure
from modelbuild.edit.surgery.faults.meaning import Meaning
from modelbuild.edit.surgery.operation import Context, Edit, Operation
from modelbuild.edit.surgery.selection import label
from modelbuild.graph import interface, walk
from modelbuild.graph.run import RunError


class Repair(Options, Operation):
    """Mends the known faults of exporters, also in files that onnxruntime cannot load."""

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        edit = Edit(model, structure.mend(model))
        wide = doubles.find(model)
        slopes = {}
        if wide or _has_mxnet_nodes(model) or not _runs(context):
            slopes = _record_meaning(edit, context)
        for tensor in wide.values():
            doubles.round_to_single(tensor)
        mended = {"rounded float64 constants to float32": list(wide)}
        mended |= _mend_nodes(model, slopes)
        mended["corrected stale shapes or types"] = declarations.refresh(model, context.original)
        edit.notes += [f"{what}: {listed(names, 3)}" for what, names in mended.items() if names]
        edit.notes = edit.notes or ["found nothing to mend"]
        return edit


def _has_mxnet_nodes(model: onnx.ModelProto) -> bool:
    return any(node.op_type == "PRelu" or _is_not_spatial(node) for node in walk.nodes(model))


def _is_not_spatial(node: onnx.NodeProto) -> bool:
    return any(each.name == "spatial" and not each.i for each in node.attribute)


def _runs(context: Context) -> bool:
    with contextlib.suppress(RunError):
        return bool(context.original.samples())
    return False


def _record_meaning(edit: Edit, context: Context) -> dict[str, int]:
    """Hold the edit to what the file means. Returns the rank of each PRelu whose slope is for the channels.

    A slope that fits both the channels and the last axis is valid ONNX, and is left alone unless the file
    has MXNet's other faults or the step may change results.
    """
    model, meaning = edit.model, Meaning(edit.model)
    try:
        edit.expected = context.original.record(meaning, interface.inputs(model))
    except RunError:
        if not context.changes_results:
            raise
    certain = {name for name, axes in meaning.slope_axes.items() if axes == {1}}
    doubtful = {name for name, axes in meaning.slope_axes.items() if axes == {1, -1}}
    if certain or context.changes_results or any(map(_is_not_spatial, walk.nodes(model))):
        meaning.by_channel = certain | doubtful
    elif doubtful:
        edit.warnings.append(
            f"the PRelu slope for {listed(sorted(doubtful), 3)} fits both the channels and the last axis, "
            "where ONNX applies it. If it is meant for the channels, give this step `changes_results: true`."
        )
    if meaning.by_channel and edit.expected:
        edit.expected = context.original.record(meaning, interface.inputs(model))
    return {name: meaning.ranks[name] for name in meaning.by_channel}


def _mend_nodes(model: onnx.ModelProto, slopes: dict[str, int]) -> dict[str, list[str]]:
    editor = InPlaceEditor(model)
    mended = defaultdict(list)
    for node, builder in editor.nodes():
        if operators.spatial_batch_norm(node):
            mended["dropped spatial=0 from BatchNormalization"].append(label(node))
        elif operators.open_clip(node, builder):
            mended["filled in or dropped the empty bound of Clip"].append(label(node))
        elif node.outputs[0].name in slopes:
            operators.flat_slope(node, builder, slopes[node.outputs[0].name])
            mended["lined the slope of PRelu up with the channels"].append(label(node))
    if mended:
        editor.model()
    return mended
