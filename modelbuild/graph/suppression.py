"""Finding where to cut a detector so that its non-maximum suppression is left to the host."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence, Set

from modelbuild.api.lazy import onnx
from modelbuild.graph import walk
from modelbuild.graph.varying import varying

NMS = re.compile(r"Non_?Max_?Suppression|Detection_PostProcess|NMS", re.IGNORECASE)
"""ONNX's operator, and those that a converter has left as they were."""
SIZED_BY_DATA = {"NonZero", "Unique", "Compress"}
LAYERS = {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul", "Sigmoid", "Softmax"}
"""What stays on the target, whatever that does to the number of outputs."""
WAY_ON = "End the network before it, and suppress on the host:"


def advice(model: onnx.ModelProto, error: str) -> str | None:
    """For a target's `error`, unless the model has no NMS or the error names only nodes before it."""
    quoted = {*re.findall(r'"(.+?)"', error), *error.split()}
    blames_head, blames_tail = (
        any(not quoted.isdisjoint(filter(None, [node.name, *node.output])) for node in nodes)
        for nodes in split(model)
    )
    if (blames_head and not blames_tail) or not (found := cuts(model)):
        return None
    return extract_line(model, found[0], "around which sizes depend on the data. Few targets can hold that")


def extract_line(model: onnx.ModelProto, cut: Sequence[str], trouble: str) -> str:
    node = next(node for node in walk.nodes(model) if NMS.search(node.op_type))
    names = ", ".join(name if re.fullmatch(r"[A-Za-z/][\w./]*", name) else json.dumps(name) for name in cut)
    return (
        f'The model ends in a non-maximum suppression (NMS), "{node.name or node.output[0]}", {trouble}. '
        f"{WAY_ON}\nsurgery:\n  - extract: {{outputs: [{names}]}}"
    )


def split(model: onnx.ModelProto) -> tuple[list[onnx.NodeProto], list[onnx.NodeProto]]:
    """The nodes that compute on the inputs' values at fixed sizes, and those that follow a varying size."""
    live, after = varying(model), set[str]()
    head, tail = [], []
    for node in model.graph.node:
        inner = (x for graph in walk.subgraphs(node) for each in walk.graphs(graph) for x in each.node)
        is_live = not live.isdisjoint(node.output)
        if not after.isdisjoint(walk.reads(node)) or (
            is_live and any(x.op_type in SIZED_BY_DATA or NMS.search(x.op_type) for x in (node, *inner))
        ):
            after.update(node.output)
            tail.append(node)
        elif is_live:
            head.append(node)
    return head, tail


def cuts(model: onnx.ModelProto) -> list[list[str]]:
    """The tensors that cross each place between the last layers and the NMS, if there is one.

    First come the places where the fewest cross, or two: boxes and scores, before they part by class.
    Of those, the last comes first.
    """
    if not any(NMS.search(node.op_type) for node in walk.nodes(model)):
        return []
    head, tail = split(model)
    order = {name: index for index, node in enumerate(head) for name in node.output if name}
    outputs = {value.name for value in model.graph.output}
    readers = Counter(name for node in head for name in walk.reads(node))
    found, passed = [order.keys() & {*outputs, *(name for node in tail for name in walk.reads(node))}], []
    for node in reversed(head):
        reads = walk.reads(node)
        is_needed = any(readers[name] or name in outputs for name in node.output)
        if node.op_type not in LAYERS and not is_needed:
            readers.subtract(reads)
            passed.append(node)
            found.append(found[-1] - set(node.output) | (order.keys() & reads))
    steps = min(range(len(found)), key=lambda index: max(len(found[index]), 2))
    best = {_advanced(name, passed[:steps][::-1], order.keys(), found[0]) for name in found[steps]}
    found.sort(key=lambda cut: max(len(cut), 2))
    return [sorted(cut, key=lambda name: (order[name], name)) for cut in (best, *found) if cut]


def _advanced(start: str, nodes: list[onnx.NodeProto], live: Set[str], ends: set[str]) -> str:
    """The last tensor that holds all that `nodes` make of `start` on the way to `ends`, and no more."""
    readers = Counter(name for node in nodes for name in walk.reads(node))
    held, last = {start}, start
    for node in nodes:
        reads = walk.reads(node)
        if not held.isdisjoint(reads):
            if not held >= live & set(reads):
                break
            readers.subtract(reads)
            held = {name for name in (*held, *node.output) if readers[name] or name in ends}
            last = min(held) if len(held) == 1 else last
    return last
