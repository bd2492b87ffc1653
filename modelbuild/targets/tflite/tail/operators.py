"""ONNX's operators in TFLite's, for any size, zero included."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import TensorType

from modelbuild.graph.nodes import CannotRewrite, Node
from modelbuild.targets.tflite.tail.suppression import suppression
from modelbuild.targets.tflite.tail.writer import Value, Writer, narrowed

Rule = Callable[[Node, Writer], Value | Sequence[Value]]
RULES: dict[str, Rule] = {"NonMaxSuppression": suppression}
UNARY = {op: op.upper() for op in ("Abs", "Ceil", "Exp", "Floor", "Log", "Neg", "Round", "Sqrt", "Tanh")}
UNARY |= {"Not": "LOGICAL_NOT", "Sigmoid": "LOGISTIC"}
BINARY = {op: op.upper() for op in ("Add", "Div", "Equal", "Greater", "Less", "Mul", "Sub")}
BINARY |= {"And": "LOGICAL_AND", "Or": "LOGICAL_OR", "Xor": "NOT_EQUAL", "Max": "MAXIMUM", "Min": "MINIMUM"}
BINARY |= {"GreaterOrEqual": "GREATER_EQUAL", "LessOrEqual": "LESS_EQUAL", "Mod": "FLOOR_MOD", "Sum": "ADD"}
REDUCTIONS = {"ReduceMax": "REDUCE_MAX", "ReduceMin": "REDUCE_MIN", "ReduceProd": "REDUCE_PROD"}
REDUCTIONS |= {"ReduceMean": "MEAN", "ReduceSum": "SUM"}


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def _only(is_supported: object, form: str) -> None:
    if not is_supported:
        raise CannotRewrite(f"it is written only {form}")


@rule(*UNARY)
def unary(node: Node, w: Writer) -> Value:
    return w.op(UNARY[node.op], node.inputs[0])


@rule(*BINARY)
def binary(node: Node, w: Writer) -> Value:
    _only(not node["fmod"], "with fmod=0")
    combine = functools.partial(w.each, BINARY[node.op], dtype=narrowed(node.outputs[0].elem_type))
    return functools.reduce(combine, map(w.value, node.inputs))


@rule("Pow")
def power(node: Node, w: Writer) -> Value:
    return w.each("POW", node.inputs[0], w.cast(node.inputs[1], w.dtype(node.inputs[0])))


@rule("Cast", "Identity")
def cast(node: Node, w: Writer) -> Value:
    return w.cast(node.inputs[0], narrowed(node.outputs[0].elem_type))


@rule("Clip", "Relu")
def clip(node: Node, w: Writer) -> Value:
    x = w.value(node.inputs[0])
    low = np.zeros((), w.dtype(x)) if node.op == "Relu" else node.input(1)
    for kind, bound in (("MAXIMUM", low), ("MINIMUM", node.input(2))):
        x = x if bound is None else w.each(kind, x, bound)
    return x


@rule("Where")
def select(node: Node, w: Writer) -> Value:
    return w.each("SELECT_V2", *node.inputs, dtype=w.dtype(node.inputs[1]))


@rule(*REDUCTIONS)
def reduce(node: Node, w: Writer) -> Value:
    x, options = node.inputs[0], {"keepDims": bool(node["keepdims"])}
    return w.op(REDUCTIONS[node.op], x, node.axes, Reducer=options) if node.axes else w.value(x)


@rule("ArgMax")
def arg_max(node: Node, w: Writer) -> Value:
    _only(not node["select_last_index"], "for the first index")
    x, axis = node.inputs[0], node["axis"]
    best = w.op("ARG_MAX", x, [axis], dtype="int32", rank=x.rank - 1, ArgMax={"outputType": TensorType.INT32})
    return w.op("EXPAND_DIMS", best, axis) if node["keepdims"] else best


@rule("CumSum")
def cumulative_sum(node: Node, w: Writer) -> Value:
    options = {name: bool(node[name]) for name in ("exclusive", "reverse")}
    return w.op("CUMSUM", *node.inputs, Cumsum=options)


@rule("Shape")
def shape(node: Node, w: Writer) -> Value:
    x = node.inputs[0]
    return w.gather(w.shape(x), np.arange(x.rank)[node["start"] : node["end"]])


@rule("Size")
def size(node: Node, w: Writer) -> Value:
    return w.op("REDUCE_PROD", w.shape(node.inputs[0]), [0], Reducer={})


@rule("Reshape")
def reshape(node: Node, w: Writer) -> Value:
    x, wanted, rank = node.inputs[0], w.value(node.inputs[1]), node.outputs[0].rank
    known = node.inputs[1].value
    if x.rank and rank and not node["allowzero"] and (known is None or 0 in known):
        copied = w.gather(w.shape(x), np.minimum(range(rank), x.rank - 1))
        wanted = w.each("SELECT_V2", w.each("EQUAL", wanted, 0, dtype=bool), copied, wanted, dtype="int32")
    return w.reshape(x, wanted, rank) if rank else w.scalar(x)


@rule("Flatten")
def flatten(node: Node, w: Writer) -> Value:
    x = node.inputs[0]
    sizes, axes = w.concat([w.shape(x), [1]]), list(range(x.rank))
    parts = (w.gather(sizes, [*part, x.rank]) for part in (axes[: node["axis"]], axes[node["axis"] :]))
    return w.reshape(x, w.concat([w.op("REDUCE_PROD", p, [0], Reducer={"keepDims": True}) for p in parts]), 2)


@rule("Squeeze", "Unsqueeze")
def squeeze(node: Node, w: Writer) -> Value:
    x, rank, listed = node.inputs[0], node.outputs[0].rank, node.integers("axes", 1)
    _only(listed, "with its axes")
    axes = {axis % max(x.rank, rank) for axis in listed or ()}
    if node.op == "Squeeze":
        places = [axis for axis in range(x.rank) if axis not in axes]
    else:
        old = itertools.count()
        places = [x.rank if axis in axes else next(old) for axis in range(rank)]
    return w.reshape(x, w.gather(w.concat([w.shape(x), [1]]), places), rank) if rank else w.scalar(x)


@rule("Transpose")
def transpose(node: Node, w: Writer) -> Value:
    return w.op("TRANSPOSE", node.inputs[0], node["perm"] or list(range(node.inputs[0].rank))[::-1])


@rule("Concat")
def concat(node: Node, w: Writer) -> Value:
    return w.concat(node.inputs, node["axis"] % node.outputs[0].rank)


@rule("Slice")
def strided_slice(node: Node, w: Writer) -> Value:
    x, starts, ends = node.inputs[:3]
    return w.slice(x, node.integers("axes", 3) or range(starts.size(0)), starts, ends, node.input(4))


@rule("Split")
def split(node: Node, w: Writer) -> list[Value]:
    edges = itertools.accumulate((output.size(node["axis"]) for output in node.outputs), initial=0)
    return [w.slice(node.inputs[0], [node["axis"]], [a], [b]) for a, b in itertools.pairwise(edges)]


@rule("Pad")
def pad(node: Node, w: Writer) -> Value:
    _only(node["mode"] == "constant" and not node.input(3), "with a constant, on all axes")
    x = node.inputs[0]
    widths = w.gather(node.inputs[1], np.arange(2 * x.rank).reshape(2, -1).T)
    return w.op("PADV2", x, widths, node.input(2) or np.zeros((), x.elem_type))


@rule("ConstantOfShape")
def fill(node: Node, w: Writer) -> Value:
    value = node.attrs["value"].values.reshape(()) if "value" in node.attrs else np.float32(0)
    return w.op("FILL", node.inputs[0], value, dtype=narrowed(value.dtype))


@rule("Expand")
def expand(node: Node, w: Writer) -> Value:
    """BROADCAST_TO cannot keep a size that the shape gives as 1."""
    x, sizes = node.inputs
    zeros = w.op("FILL", sizes, np.zeros((), x.elem_type), dtype=w.dtype(x), rank=sizes.size(0))
    return w.each("LOGICAL_OR" if x.kind == "b" else "ADD", x, zeros)


@rule("Range", "Tile")
def same_operands(node: Node, w: Writer) -> Value:
    return w.op(node.op.upper(), *node.inputs)


@rule("Gather")
def gather(node: Node, w: Writer) -> Value:
    x, indices = node.inputs
    axis = node["axis"] % x.rank
    if indices.value is not None and (indices.value >= 0).all():
        return w.gather(x, indices, axis)
    return w.gather(x, _from_start(w, x, indices, axis), axis)


@rule("GatherND")
def gather_nd(node: Node, w: Writer) -> Value:
    x, indices = node.inputs
    batch, depth = node["batch_dims"] or 0, indices.size(-1)
    places = _from_start(w, x, indices, batch + np.arange(depth))
    if batch:
        widened = w.op("PAD", places, [*[[0, 0]] * (indices.rank - 1), [batch, 0]])
        places = _in_place(w, widened, range(batch), batch + depth)
    return w.op("GATHER_ND", x, places)


@rule("GatherElements")
def gather_elements(node: Node, w: Writer) -> Value:
    x, indices = node.inputs
    axis, chosen = node["axis"] % x.rank, w.op("EXPAND_DIMS", indices, x.rank, rank=x.rank + 1)
    places = w.each("MUL", _from_start(w, x, chosen, axis), np.eye(x.rank, dtype=np.int32)[axis])
    return w.op("GATHER_ND", x, _in_place(w, places, sorted(set(range(x.rank)) - {axis}), x.rank))


def _in_place(w: Writer, places: Value, axes: Sequence[int], depth: int) -> Value:
    """`places` ends in rows of `depth` coordinates. Those for `axes`, which are 0, become the row's own."""
    for axis in axes:
        rank, along = w.rank(places) - axis, w.op("RANGE", 0, w.size(places, axis), 1, rank=1)
        column = w.reshape(along, [-1, *[1] * (rank - 1)], rank)
        places = w.each("ADD", places, w.each("MUL", column, np.eye(depth, dtype=np.int32)[axis]))
    return places


@rule("ScatterND")
def scatter_nd(node: Node, w: Writer) -> Value:
    """TFLite's scatters into zeros."""
    _only(node["reduction"] in (None, "none"), "without a reduction")
    x, indices, updates = node.inputs
    places = _from_start(w, x, indices, np.arange(indices.size(-1)))
    ones = w.op("FILL", w.shape(updates), 1, rank=updates.rank)
    fresh, marks = (
        w.op("SCATTER_ND", places, each, w.shape(x), dtype=w.dtype(each), rank=x.rank)
        for each in (updates, ones)
    )
    return w.each("SELECT_V2", w.cast(marks, bool), fresh, x, dtype=w.dtype(x))


def _from_start(w: Writer, x: Any, indices: Any, axes: Any) -> Value:
    """TFLite takes no index that counts from the end."""
    return w.each("FLOOR_MOD", indices, w.each("MAXIMUM", w.gather(w.shape(x), axes), 1))


@rule("NonZero")
def non_zero(node: Node, w: Writer) -> Value:
    return w.op("TRANSPOSE", w.where(w.cast(node.inputs[0], bool)), [1, 0])


@rule("Compress")
def compress(node: Node, w: Writer) -> Value:
    x, chosen = node.inputs[0], w.reshape(w.where(node.inputs[1]), [-1], 1)
    if node["axis"] is None:
        return w.gather(w.reshape(x, [-1], 1), chosen)
    return w.gather(x, chosen, node["axis"] % x.rank)


@rule("TopK")
def top_k(node: Node, w: Writer) -> Sequence[Value]:
    x, count = node.inputs
    _only(node["axis"] % x.rank == x.rank - 1, "for the last axis")
    if node["largest"]:
        return w.top(x, count)
    values, indices = w.top(w.op("NEG", x), count)
    return w.op("NEG", values), indices
