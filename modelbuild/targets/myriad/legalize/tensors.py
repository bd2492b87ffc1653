"""What a rewrite can ask about a tensor. By then its producer is legal, and all constants are folded."""

from typing import Any

import numpy as np
import onnx_graphsurgeon as gs


def is_static(tensor: gs.Tensor) -> bool:
    return tensor.shape is not None and all(isinstance(dim, int) for dim in tensor.shape)


def kind(tensor: gs.Tensor) -> str:
    """NumPy's letter for the type: f, i, u or b."""
    return np.dtype(tensor.dtype).kind


def value(tensor: gs.Tensor | None) -> Any:
    """The array, if the tensor is constant; otherwise None."""
    return tensor.values if isinstance(tensor, gs.Constant) else None


def scalar(tensor: gs.Tensor | None) -> Any:
    """The number, if the tensor is a constant of one element; otherwise None."""
    is_single = isinstance(tensor, gs.Constant) and all(dim == 1 for dim in tensor.shape)
    return value(tensor).item() if is_single else None


def operand(node: gs.Node, index: int) -> gs.Tensor | None:
    """An optional input."""
    return node.inputs[index] if index < len(node.inputs) and node.inputs[index].name else None


def producer(tensor: gs.Tensor, *ops: str) -> gs.Node | None:
    """The node that makes the tensor, if it is one of `ops`."""
    return tensor.inputs[0] if tensor.inputs and tensor.inputs[0].op in ops else None


def axes_of(node: gs.Node) -> list[int]:
    """The axes of a reduction, sorted and counted from the front."""
    rank = len(node.inputs[0].shape)
    return sorted(axis % rank for axis in node.attrs.get("axes") or range(rank))
