"""The clean-up that follows every edit, in time linear in the size of the graph."""

from __future__ import annotations

import heapq
from collections import defaultdict
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import onnx
from modelbuild.graph import walk


def tidy(model: onnx.ModelProto) -> None:
    """Drop what no output needs and sort the nodes, in place. The inputs are all kept.

    The IR version stays the source's, unless the opset needs a later one.
    """
    _tidy_graph(model.graph, frozenset())
    needed = onnx.helper.find_min_ir_version_for(list(model.opset_import), ignore_unknown=True)
    # Before version 4, every initializer had to be an input too.
    model.ir_version = max(model.ir_version, needed, 4)


def _tidy_graph(graph: onnx.GraphProto, outer: frozenset[str]) -> None:
    # onnx-graphsurgeon copies an outer constant into each subgraph that reads it.
    _keep(graph.initializer, [tensor.name not in outer for tensor in graph.initializer])
    constants = {tensor.name for tensor in graph.initializer}
    visible = outer | constants
    for node in graph.node:
        for subgraph in walk.subgraphs(node):
            _tidy_graph(subgraph, visible)

    reads = [walk.reads(node) for node in graph.node]
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needed = {value.name for value in graph.output}
    live: set[int] = set()
    pending = list(needed)
    while pending:
        index = producers.get(pending.pop())
        if index is not None and index not in live:
            live.add(index)
            needed.update(reads[index])
            pending += reads[index]

    order = _sorted(live, reads, producers)
    if len(order) < len(live):
        stuck = (graph.node[index].name or graph.node[index].op_type for index in sorted(live - set(order)))
        raise BuildError(f"the graph has a cycle, through {listed(stuck, 5)}.")
    if order != list(range(len(graph.node))):
        nodes = [graph.node[index] for index in order]
        graph.ClearField("node")
        graph.node.extend(nodes)
    made = {name for node in graph.node for name in node.output}
    _keep(graph.input, [value.name not in constants for value in graph.input])
    _keep(graph.initializer, [tensor.name in needed for tensor in graph.initializer])
    _keep(graph.value_info, [value.name in made for value in graph.value_info])


def _sorted(live: set[int], reads: list[list[str]], producers: dict[str, int]) -> list[int]:
    """A topological order that moves as little as it can."""
    waiting = {index: {producers[name] for name in reads[index] if name in producers} for index in live}
    readers = defaultdict(list)
    for index, earlier in waiting.items():
        for producer in earlier:
            readers[producer].append(index)
    ready = sorted(index for index, earlier in waiting.items() if not earlier)
    order = []
    while ready:
        order.append(done := heapq.heappop(ready))
        for reader in readers[done]:
            waiting[reader].remove(done)
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    return order


def _keep(field: Any, wanted: list[bool]) -> None:
    """Delete from the end, so that no item (and no weight) is copied."""
    for index in reversed(range(len(wanted))):
        if not wanted[index]:
            del field[index]
