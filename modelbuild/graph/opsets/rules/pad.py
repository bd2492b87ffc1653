"""Pad."""

from __future__ import annotations

from typing import Any

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import END, Node, Tensor
from modelbuild.graph.opsets.registry import down, up
from modelbuild.graph.rewriter import Results, Rewriter


def spread(b: Rewriter, values: Tensor, axes: list[int], defaults: Any) -> Tensor:
    """The vector `defaults`, with `values` at the places `axes`."""
    count = len(defaults) if isinstance(defaults, list | np.ndarray) else defaults.size(0)
    order = [count + axes.index(place) if place in axes else place for place in range(count)]
    return b.op("Gather", b.op("Concat", defaults, values, axis=0), order)


def _all_pads(node: Node, b: Rewriter) -> Tensor:
    """The pads before and after every axis."""
    if (axes := node.integers("axes", 3)) is None:
        return node.inputs[1]
    rank = node.inputs[0].rank
    places = [side + axis % rank for side in (0, rank) for axis in axes]
    return spread(b, node.inputs[1], places, [0] * 2 * rank)


@down("Pad", 19)
def pad_without_wrap(node: Node, b: Rewriter) -> Results:
    if node["mode"] != "wrap":
        return b.keep(node)
    x, pads = node.inputs[0], _all_pads(node, b).required("pads").reshape(2, -1)
    if pads.min() < 0:
        x = b.op("Slice", x, (-pads[0]).clip(0), np.where(pads[1] < 0, pads[1], END))
    for axis, (before, after) in enumerate(pads.clip(0).T.tolist()):
        size = x.fixed(axis)
        if size is not None and max(before, after) <= size:
            head = [b.op("Slice", x, [-before], [END], [axis])] if before else []
            tail = [b.op("Slice", x, [0], [after], [axis])] if after else []
            x = b.op("Concat", *head, x, *tail, axis=axis) if head or tail else x
        elif before or after:
            length = b.dim(x, axis)
            x = b.op("Gather", x, b.op("Mod", b.op("Range", -before, length + after, 1), length), axis=axis)
    return x


@down("Pad", 18)
def pad_every_axis(node: Node, b: Rewriter) -> Results:
    return b.keep(node, [node.inputs[0], _all_pads(node, b), node.input(2)])


@down("Pad", 11)
def pads_to_attributes(node: Node, b: Rewriter) -> Results:
    fill = node.input(2)
    value = fill and float(fill.required("constant_value").item())
    return b.keep(node, node.inputs[:1], pads=node.integers("pads", 1), value=value)


@up("Pad", 11)
def pads_to_inputs(node: Node, b: Rewriter) -> Results:
    return b.keep(node, [node.inputs[0], node["pads"], node["value"] or None], pads=None, value=None)
