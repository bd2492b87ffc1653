"""The values of small tensors that follow from constants and fixed shapes.

Only operations that IEEE 754 rounds exactly are here, so that every machine writes the same bytes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

from modelbuild.api.lazy import np, onnx
from modelbuild.graph.nodes import SMALL, Node, extended


def value(node: Node) -> np.ndarray | None:
    """The value of the node's one output, if it is known."""
    if node.op == "Constant":
        return constant(node)
    if node.op == "Identity":
        return node.inputs[0].value
    if node.op in ("Shape", "Size"):
        return _measure(node)
    if node.op not in _operations() or not all(each.is_small for each in node.inputs if each):
        return None
    return compute(node, *(each.value for each in node.inputs))


def compute(node: Node, *inputs: Any) -> np.ndarray | None:
    """What the node gives for these arrays, if that is small."""
    try:
        with np.errstate(all="ignore"):
            result = _operations()[node.op](node, *inputs)
    except (ValueError, IndexError, TypeError):
        # A branch that never runs may hold a node that cannot.
        return None
    if result is None or np.size(result) > SMALL or np.asarray(result).dtype.kind not in "biuf":
        return None
    return np.array(result)


def constant(node: Node) -> np.ndarray:
    """What a Constant holds."""
    ((kind, held),) = node.attrs.items()
    if kind == "value":
        return extended(held).value
    return np.array(held, {"float": np.float32, "int": np.int64, "string": object}[kind[6:].rstrip("s")])


def _measure(node: Node) -> np.ndarray | None:
    if (shape := node.inputs[0].shape) is None:
        return None
    dims = shape[node["start"] : node["end"]]
    if not all(isinstance(dim, int) for dim in dims):
        return None
    return np.array(dims if node.op == "Shape" else math.prod(dims), np.int64)


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _range(node: Node, start: np.ndarray, limit: np.ndarray, delta: np.ndarray) -> np.ndarray | None:
    count = np.ceil((limit - start) / delta).item()
    return start + np.arange(count, dtype=start.dtype) * delta if count <= SMALL else None


def _reshape(node: Node, data: np.ndarray, shape: np.ndarray) -> np.ndarray:
    copies = not node["allowzero"]
    return data.reshape([data.shape[axis] if copies and not dim else dim for axis, dim in enumerate(shape)])


def _slice(node: Node, data: np.ndarray, *_: Any) -> np.ndarray:
    starts, ends = node.integers("starts", 1) or [], node.integers("ends", 2) or []
    axes = node.integers("axes", 3) or range(len(starts))
    steps = node.integers("steps", 4) or [1] * len(starts)
    index = [slice(None)] * data.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(max(start, -data.shape[axis]), end, step)
    return data[tuple(index)]


def _filled(node: Node, shape: np.ndarray) -> np.ndarray:
    fill = np.float32(0) if node["value"] is None else node["value"].values.ravel()[0]
    return np.broadcast_to(fill, shape)


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda node, *values: function(*values)


@cache
def _operations() -> dict[str, Callable[..., Any]]:
    functions: dict[str, Callable[..., Any]] = {
        "Abs": np.abs,
        "Add": np.add,
        "And": np.logical_and,
        "Div": _divide,
        "Equal": np.equal,
        "Expand": lambda data, shape: np.broadcast_to(data, np.broadcast_shapes(data.shape, tuple(shape))),
        "Floor": np.floor,
        "Greater": np.greater,
        "Less": np.less,
        "Max": lambda *values: reduce(np.maximum, values),
        "Min": lambda *values: reduce(np.minimum, values),
        "Mul": np.multiply,
        "Neg": np.negative,
        "Not": np.logical_not,
        "Or": np.logical_or,
        "Sqrt": np.sqrt,
        "Sub": np.subtract,
        "Where": np.where,
    }
    return {op: _plain(function) for op, function in functions.items()} | {
        "Cast": lambda node, data: data.astype(onnx.helper.tensor_dtype_to_np_dtype(node["to"])),
        "Concat": lambda node, *values: np.concatenate(values, node["axis"]),
        "ConstantOfShape": _filled,
        "Gather": lambda node, data, indices: np.take(data, indices, node["axis"]),
        "Mod": lambda node, a, b: np.fmod(a, b) if node["fmod"] else np.mod(a, b),
        "Range": _range,
        "Reshape": _reshape,
        "Slice": _slice,
        "Squeeze": lambda node, data, *_: np.squeeze(data, tuple(node.integers("axes", 1) or ()) or None),
        "Transpose": lambda node, data: np.transpose(data, node["perm"]),
        "Unsqueeze": lambda node, data, *_: np.expand_dims(data, tuple(node.integers("axes", 1) or ())),
    }
