"""Faults in single nodes. A function that looks for its own fault says whether it found it."""

from __future__ import annotations

from modelbuild.api.lazy import gs, np
from modelbuild.edit.surgery.editor import rewire
from modelbuild.graph.edit import Builder, constant


def spatial_batch_norm(node: gs.Node) -> bool:
    """MXNet writes spatial=0, which asks for parameters for each element, but gives them for each channel."""
    if (
        node.op != "BatchNormalization"
        or node.attrs.get("spatial", 1)
        or len(node.inputs[1].shape or ()) != 1
    ):
        return False
    del node.attrs["spatial"]
    return True


def flat_slope(node: gs.Node, b: Builder, rank: int) -> None:
    """MXNet writes a PRelu's slope as [C], which ONNX lines up with the last axis and not the channels."""
    x, slope = node.inputs
    shape = np.array([1, -1] + [1] * (rank - 2), np.int64)
    value = constant(slope)
    rewire(node, [x, b.op("Reshape", slope, shape) if value is None else b.tensor(value.reshape(shape))])


def open_clip(node: gs.Node, b: Builder) -> bool:
    """torch writes an absent bound as an empty name, which older TensorRT parsers refuse."""
    if node.op != "Clip" or all(tensor.name for tensor in node.inputs):
        return False
    inputs = list(node.inputs)
    while not inputs[-1].name:
        inputs.pop()
    if len(inputs) == 3:
        dtype = next((np.dtype(x.dtype) for x in inputs[::-2] if x.dtype is not None), np.dtype(np.float32))
        lowest = np.finfo(dtype).min if dtype.kind == "f" else np.iinfo(dtype.name).min
        inputs[1] = b.tensor(np.array(lowest, dtype))
    rewire(node, inputs)
    return True
