"""Folding the per-pixel arithmetic into the convolutions that read an input, where that is exact.

1. Channel order and scale always fold: they keep a padded zero at zero.
2. The mean folds into the bias only if no convolution pads. Otherwise it stays in front, as one Sub.
3. Left alone: an input that anything else reads, and grouped or computed weights.
"""

from __future__ import annotations

from modelbuild.api.lazy import np, onnx
from modelbuild.edit.preprocess.pixels import PixelMap
from modelbuild.graph import walk
from modelbuild.graph.names import Unique


def fold(graph: onnx.GraphProto, name: str, pixels: PixelMap, unique: Unique) -> PixelMap | None:
    """Change the readers of the planar input `name`, and return what is still to do in front of them."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    readers = [node for node in graph.node if name in walk.reads(node)]
    if pixels.is_identity or not readers or not all(_can_fold(node, name, constants) for node in readers):
        return None
    count = constants[readers[0].input[1]].dims[1]
    mix = np.eye(count) if pixels.mix is None else pixels.mix
    shift, scale = np.broadcast_to(pixels.shift, count), np.broadcast_to(pixels.scale, count)
    in_front = np.zeros(1)
    if any(map(_pads, readers)):
        in_front = shift.repeat(mix.shape[1]) if count == 1 else mix.T @ shift / mix.sum(axis=0)
        if not np.allclose(mix @ in_front, shift, rtol=1e-12, atol=0):
            return None  # one grey channel cannot carry three different means
        shift = np.zeros(count)

    def constant(node: onnx.NodeProto, role: str, value: np.ndarray) -> str:
        tensor = onnx.numpy_helper.from_array(value.astype(np.float32), unique(f"{node.input[1]}/{role}"))
        graph.initializer.append(tensor)
        return tensor.name

    for node in readers:
        weights = onnx.numpy_helper.to_array(constants[node.input[1]]) * scale[:, None, None]
        if shift.any():
            bias = onnx.numpy_helper.to_array(constants[node.input[2]]) if any(node.input[2:]) else 0
            node.input[2:] = [constant(node, "bias", bias - np.einsum("ochw,c->o", weights, shift))]
        node.input[1] = constant(node, "folded", np.einsum("ochw,cf->ofhw", weights, mix))
    return PixelMap(None, in_front, np.ones(1))


def _can_fold(node: onnx.NodeProto, name: str, constants: dict[str, onnx.TensorProto]) -> bool:
    return (
        node.op_type == "Conv"
        and node.input[0] == name
        and all(operand in constants for operand in node.input[1:] if operand)
        and constants[node.input[1]].data_type == onnx.TensorProto.FLOAT
        and len(constants[node.input[1]].dims) == 4
        and all(attribute.i == 1 for attribute in node.attribute if attribute.name == "group")
    )


def _pads(node: onnx.NodeProto) -> bool:
    return any(
        (attribute.name == "pads" and any(attribute.ints)) or attribute.s.startswith(b"SAME")
        for attribute in node.attribute
    )
