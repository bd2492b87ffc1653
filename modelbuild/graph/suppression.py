"""Finding where to cut a detector so that its non-maximum suppression is left to the host."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.graph import files, walk
from modelbuild.graph.varying import varying

NMS = "NonMaxSuppression"
SIZED_BY_DATA = {NMS, "NonZero", "Unique", "Compress"}
LAYERS = {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul", "Sigmoid", "Softmax"}
"""What stays on the target, whatever that does to the number of outputs."""


@contextmanager
def nms_advice(folder: Path) -> Iterator[None]:
    """Add the `extract` line to a failure that the NMS of the model in `folder` may have caused."""
    try:
        yield
    except BuildError as error:
        if advice := _advice(files.load_outline(folder / files.MODEL), str(error)):
            error.args = (f"{error}\n{advice}",)
        raise


def _advice(model: onnx.ModelProto, error: str) -> str | None:
    found = [node for node in walk.nodes(model) if node.op_type == NMS]
    if not found:
        return None
    head, tail = split(model)
    quoted = {*re.findall(r'"(.+?)"', error), *error.split()}
    blames_head, blames_tail = (
        any(not quoted.isdisjoint(filter(None, [node.name, *node.output])) for node in nodes)
        for nodes in (head, tail)
    )
    if (blames_head and not blames_tail) or not (cut := _cut(model, head, tail)):
        return None
    names = ", ".join(name if re.fullmatch(r"[\w./]+", name) else json.dumps(name) for name in cut)
    return (
        f'The model ends in a non-maximum suppression (NMS), "{found[0].name or found[0].output[0]}", around '
        "which sizes depend on the data. Where a target cannot hold that, end the network before it, "
        f"and suppress on the host:\nsurgery:\n  - extract: {{outputs: [{names}]}}"
    )


def split(model: onnx.ModelProto) -> tuple[list[onnx.NodeProto], list[onnx.NodeProto]]:
    """The nodes that compute on the inputs' values at fixed sizes, and those that follow a varying size."""
    live, after = varying(model), set[str]()
    head, tail = [], []
    for node in model.graph.node:
        inner = (x for graph in walk.subgraphs(node) for each in walk.graphs(graph) for x in each.node)
        is_live = not live.isdisjoint(node.output)
        if not after.isdisjoint(walk.reads(node)) or (
            is_live and any(x.op_type in SIZED_BY_DATA for x in (node, *inner))
        ):
            after.update(node.output)
            tail.append(node)
        elif is_live:
            head.append(node)
    return head, tail


def _cut(model: onnx.ModelProto, head: list[onnx.NodeProto], tail: list[onnx.NodeProto]) -> list[str]:
    """The last place where the fewest tensors cross, or two: boxes and scores, before they part by class."""
    made = {name: None for node in head for name in node.output if name}
    outputs = {value.name for value in model.graph.output}
    readers = Counter(name for node in head for name in walk.reads(node))
    crossing = made.keys() & {*outputs, *(name for node in tail for name in walk.reads(node))}
    best = set(crossing)
    for node in reversed(head):
        reads = walk.reads(node)
        is_needed = any(readers[name] or name in outputs for name in node.output)
        if node.op_type not in LAYERS and not is_needed:
            readers.subtract(reads)
            crossing = crossing - set(node.output) | (made.keys() & reads)
            best = crossing if len(best) > 2 and 0 < len(crossing) < len(best) else best
    return [name for name in made if name in best]
