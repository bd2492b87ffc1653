"""Giving every tensor a first axis of 1, which no operator touches, and at most four more.

pnnx guesses which axis of each tensor is the batch. Where a graph moves that axis, as windowed attention
does, it guesses wrongly or copies element by element. These rewrites put reshapes around such a node,
and between two such nodes the reshapes cancel.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.graph import names
from modelbuild.graph.lower import decomposition
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.targets.ncnn import ports
from modelbuild.targets.ncnn.operators import BINARY, REDUCTIONS, UNARY
from modelbuild.targets.ncnn.ports import MOST_AXES


def add_to_ports(model: onnx.ModelProto) -> None:
    graph, unique = model.graph, names.fresh(model)
    for value in (*graph.input, *graph.output):
        port = Port.of(value)
        if not port.is_static or port.shape == (batched := [1, *ports.shape(port)]):
            continue
        is_input, inner, sizes = value in graph.input, unique(f"{port.name}/unbatched"), unique("shape")
        for node in graph.node:
            if port.name in node.output:
                node.name = node.name or port.name
            for blobs in (node.input, node.output):
                blobs[:] = [inner if name == port.name else name for name in blobs]
        source, result, shape = (port.name, inner, port.shape) if is_input else (inner, port.name, batched)
        graph.initializer.append(onnx.numpy_helper.from_array(np.array(shape, np.int64), sizes))
        reshape = onnx.helper.make_node("Reshape", [source, sizes], [result], unique(port.name))
        graph.node.insert(0 if is_input else len(graph.node), reshape)
        value.CopyFrom(
            onnx.helper.make_tensor_value_info(port.name, value.type.tensor_type.elem_type, batched)
        )
    declared = {value.name for value in (*graph.input, *graph.output)}
    for value in [value for value in graph.value_info if value.name in declared]:
        graph.value_info.remove(value)


def _fits(shape: Sequence[int]) -> bool:
    return 2 <= len(shape) <= MOST_AXES + 1 and shape[0] == 1


def _around(shape: Sequence[int], axis: int) -> tuple[list[int], int]:
    """A shape that fits, in which `axis` is still an axis of its own, and its new position."""
    if axis and _fits(shape):
        return [*shape], axis
    if len(shape) <= MOST_AXES:
        return [1, *shape], axis + 1
    return [1, math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])], 2


@rewrite("Flatten", "Reshape", "Squeeze", "Unsqueeze", cleanup=True)
def one_reshape(node: Node, b: Rewriter) -> Results:
    """Reshapes in a row become one, with every size spelt out."""
    x, shape = node.inputs[0], node.outputs[0].shape
    if earlier := x.producer("Reshape"):
        return b.reshape(earlier.inputs[0], shape)
    is_plain = node.op == "Reshape" and node.inputs[1].required("shape").tolist() == shape
    return None if is_plain and not node.attrs.get("allowzero") else b.reshape(x, shape)


@rewrite("Transpose", cleanup=True)
def batched_transpose(node: Node, b: Rewriter) -> Results:
    """Transposes in a row become one. Axes that stay together are merged; over four take several steps."""
    x, shape = node.inputs[0], node.outputs[0].shape
    perm = list(node["perm"] or range(x.rank)[::-1])
    if earlier := x.producer("Transpose"):
        return b.transpose(earlier.inputs[0], [earlier["perm"][axis] for axis in perm])
    moved = [axis for axis in perm if x.shape[axis] != 1]
    if moved == sorted(moved):
        return b.reshape(x, shape)
    if _fits(x.shape) and perm[0] == 0 and node["perm"]:
        return None
    now = sorted(moved)
    while now != moved:
        goal = moved
        if len(_runs(now, goal)) > MOST_AXES:
            done = next(index for index, axis in enumerate(now) if axis != moved[index])
            run = next(run for run in _runs(now[done:], moved[done:]))
            goal = now[:done] + run + [axis for axis in now[done:] if axis not in run]
        runs = _runs(now, goal)
        before = sorted(runs, key=lambda run: now.index(run[0]))
        sizes = [math.prod(node.inputs[0].shape[axis] for axis in run) for run in before]
        x, now = b.transpose(b.reshape(x, [1, *sizes]), [0, *(1 + before.index(run) for run in runs)]), goal
    return b.reshape(x, shape)


def _runs(before: list[int], after: list[int]) -> list[list[int]]:
    """`after`, cut into the runs of axes that are neighbours in `before` too."""
    offsets = itertools.groupby(enumerate(after), lambda item: before.index(item[1]) - item[0])
    return [[axis for _, axis in run] for _, run in offsets]


@rewrite(*UNARY, cleanup=True)
def batched_unary(node: Node, b: Rewriter) -> Results:
    """A function of each element works on any shape that fits."""
    x = node.inputs[0]
    if _fits(x.shape):
        return None
    earlier = x.producer("Reshape")
    source = earlier.inputs[0] if earlier and _fits(earlier.inputs[0].shape) else b.reshape(x, [1, -1])
    return b.reshape(b.like(node, source, *node.inputs[1:]), x.shape)


@rewrite(*BINARY, cleanup=True)
def batched_binary(node: Node, b: Rewriter) -> Results:
    """Operands get the same rank, since ncnn aligns the first axes where ONNX aligns the last."""
    shape = node.outputs[0].shape
    operands = [x for x in node.inputs if x.scalar is None]
    if len(node.inputs) != 2 or (
        _fits(shape) and all(x.is_constant or x.rank == len(shape) for x in operands)
    ):
        is_aligned = all(x.rank == (len(shape) if x.scalar is None else 0) for x in node.inputs)
        if len(node.inputs) != 2 or is_aligned or _is_bias(node):
            return None
    sizes = [[1] * (len(shape) - x.rank) + x.shape for x in node.inputs]
    if not _fits(shape):
        sizes = [[1, *(each or [1])] for each in (_merged(sizes) if len(shape) > MOST_AXES else sizes)]
        if not _fits(sizes[0]):
            return None
    aligned = [
        b.reshape(x, new if x.scalar is None else []) for x, new in zip(node.inputs, sizes, strict=True)
    ]
    return b.reshape(b.like(node, *aligned), shape)


def _is_bias(node: Node) -> bool:
    """pnnx fuses a vector into the product before it."""
    return node.op == "Add" and any(
        x.producer("MatMul")
        and x.inputs[0].inputs[1].is_constant
        and y.is_constant
        and y.shape == x.shape[-1:]
        for x, y in itertools.permutations(node.inputs)
    )


def _merged(shapes: list[list[int]]) -> list[list[int]]:
    """Shapes that broadcast alike, with neighbouring axes merged where all of them allow it."""
    columns = [column for column in zip(*shapes, strict=True) if max(column) > 1]
    groups = [[*group] for _, group in itertools.groupby(columns, lambda column: [n > 1 for n in column])]
    return [
        [math.prod(column[index] for column in group) for group in groups] for index in range(len(shapes))
    ]


@rewrite("Concat", "Softmax", "Split", cleanup=True)
def batched_along_axis(node: Node, b: Rewriter) -> Results:
    """An operator along one axis is given a shape that fits, and the axis is counted from the front."""
    first = node.inputs[0]
    axis = node["axis"] % first.rank
    if (first.shape, node.attrs.get("axis")) == _around(first.shape, axis) and node.op != "Split":
        return None
    shape, moved = _around(first.shape, axis)
    parts = node.inputs if node.op == "Concat" else [first]
    inputs = [b.reshape(x, [*shape[:moved], x.shape[axis], *shape[moved + 1 :]]) for x in parts]
    if node.op == "Split":
        if shape == first.shape and node.attrs == {"axis": axis} and node.input(1):
            return None
        inputs.append(b.tensor([y.shape[axis] for y in node.outputs], np.int64))
    results = b.add(node.op, node.opset, inputs, {"axis": moved}, len(node.outputs))
    return [b.reshape(result, y.shape) for result, y in zip(results, node.outputs, strict=True)]


def cropped(b: Rewriter, x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    shape, moved = _around(x.shape, axis)
    part = b.slice(b.reshape(x, shape), moved, start, stop)
    return b.reshape(part, [*x.shape[:axis], stop - start, *x.shape[axis + 1 :]])


def repeated(b: Rewriter, x: Tensor, axis: int, count: int) -> Tensor:
    before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
    tiled = b.expand(b.reshape(x, [1, before, 1, after]), [1, before, count, after])
    return b.reshape(tiled, [*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :]])


def is_inner(x: Tensor, axes: Sequence[int]) -> bool:
    """Whether an operator along these axes of `x` can stay as it is."""
    return _fits(x.shape) and 0 not in axes


@rewrite(*REDUCTIONS, cleanup=True)
def batched_reduction(node: Node, b: Rewriter) -> Results:
    """A reduction is given a shape that fits, and its axes are spelt out."""
    x, shape = node.inputs[0], node.outputs[0].shape
    axes = [axis for axis in node.axes if x.shape[axis] > 1]
    if not axes:
        return b.reshape(x, shape)
    if is_inner(x, node.axes) and _fits(shape) and node.integers("axes", 1):
        return None
    if _fits(x.shape) or x.rank <= MOST_AXES:
        added = 0 if _fits(x.shape) else 1
        lifted = b.reshape(x, [1] * added + x.shape)
        return b.reshape(b.op(node.op, lifted, axes=[axis + added for axis in axes]), shape)
    for axis in axes:
        sizes, moved = _around(x.shape, axis)
        reduced = b.op(node.op, b.reshape(x, sizes), axes=[moved])
        x = b.reshape(reduced, [*x.shape[:axis], 1, *x.shape[axis + 1 :]])
    return b.reshape(x, shape)


@rewrite("MatMul", cleanup=True)
def batched_product(node: Node, b: Rewriter) -> Results:
    """The operands of a product get the same rank, and rows that share constant weights become one axis."""
    (left, right), shape = node.inputs, node.outputs[0].shape
    if right.is_constant and right.rank == 2:
        return (
            None
            if _fits(left.shape)
            else b.reshape(b.like(node, b.reshape(left, [1, -1, right.shape[0]]), right), shape)
        )
    if _fits(shape) and left.rank == right.rank == len(shape) > 2:
        return None
    sizes = [
        [1, *left.shape] if left.rank == 1 else left.shape,
        [*right.shape, 1] if right.rank == 1 else right.shape,
    ]
    rank = max(map(len, sizes))
    stacks = _merged([[1] * (rank - len(each)) + each[:-2] for each in sizes])
    if len(stacks[0]) > MOST_AXES - 2:
        return None
    lifted = [
        b.reshape(x, [1, *stack, *each[-2:]])
        for x, stack, each in zip(node.inputs, stacks, sizes, strict=True)
    ]
    return b.reshape(b.like(node, *lifted), shape)


@rewrite("LayerNormalization", cleanup=True)
def batched_layer_norm(node: Node, b: Rewriter) -> Results:
    """A layer norm is over the last axis, with a constant scale and bias of that size."""
    x, scale, bias = node.inputs[0], node.inputs[1], node.input(2)
    width = math.prod(x.shape[node["axis"] :])
    if node.needs(1) or node.needs(2):
        return decomposition(node, b)
    is_plain = all(each is not None and each.is_constant and each.shape == [width] for each in (scale, bias))
    if is_plain and _fits(x.shape) and x.rank <= MOST_AXES and node["axis"] == -1 and len(node.outputs) == 1:
        return None
    rows = b.reshape(x, [1, -1, width])
    if is_plain:
        return b.reshape(b.like(node, rows, scale, bias, axis=-1), x.shape)
    y = b.reshape(b.like(node, rows, np.ones(width), np.zeros(width), axis=-1), x.shape) * scale
    return y + bias if bias else y
