"""Normalizations, in the forms that torch wrote before they were operators, which compilers fuse."""

from __future__ import annotations

from modelbuild.api.lazy import np, onnx
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.opsets.registry import down, up
from modelbuild.graph.rewriter import Results, Rewriter


def _stashed(node: Node, b: Rewriter) -> Tensor:
    """The input in the type that the statistics are taken in: squares overflow float16."""
    x = node.inputs[0]
    stash = onnx.helper.tensor_dtype_to_np_dtype(node["stash_type"] or onnx.TensorProto.FLOAT)
    return b.cast(x, stash) if stash.itemsize > x.elem_type.itemsize else x


def _trailing_axes(node: Node) -> list[int]:
    axis = node["axis"]
    return list(range(axis if axis < 0 else axis - node.inputs[0].rank, 0))


def _root_mean_square(node: Node, b: Rewriter, x: Tensor) -> Tensor:
    return b.op("Sqrt", b.op("ReduceMean", b.op("Pow", x, 2), axes=_trailing_axes(node)) + node["epsilon"])


def _by_channel(b: Rewriter, values: Tensor, x: Tensor) -> Tensor:
    return b.op("Reshape", b.cast(values, x.elem_type), [-1] + [1] * (x.rank - 2))


@down("LayerNormalization", 17)
def layer_norm(node: Node, b: Rewriter) -> Results:
    x = _stashed(node, b)
    mean = b.op("ReduceMean", x, axes=_trailing_axes(node))
    centred = x - mean
    deviation = _root_mean_square(node, b, centred)
    y = b.cast(centred / deviation, node.inputs[0].elem_type) * node.inputs[1]
    y = y + node.inputs[2] if node.input(2) else y
    stash = onnx.helper.tensor_dtype_to_np_dtype(node["stash_type"])
    if node.needs(1) or node.needs(2):
        return y, b.cast(mean, stash), b.cast(b.op("Reciprocal", deviation), stash)
    return y


@down("RMSNormalization", 23)
def rms_norm(node: Node, b: Rewriter) -> Results:
    x, scale = _stashed(node, b), node.inputs[1]
    return b.cast(x / _root_mean_square(node, b, x), scale.elem_type) * scale


@down("GroupNormalization", 18)
@down("GroupNormalization", 21)
@up("GroupNormalization", 21)
def group_norm(node: Node, b: Rewriter) -> Results:
    """Version 18, since withdrawn, has a scale and a bias for each group, and 21 for each channel."""
    x, groups = _stashed(node, b), node["num_groups"]
    by_group = node.opset < 21
    affine = [b.cast(each, x.elem_type) for each in node.inputs[1:]]
    neutral = [np.ones(groups, x.elem_type), np.zeros(groups, x.elem_type)]
    grouped = b.op("Reshape", x, [0, groups, -1])
    y = b.op("InstanceNormalization", grouped, *(affine if by_group else neutral), epsilon=node["epsilon"])
    y = b.op("Reshape", y, b.op("Shape", x))
    if not by_group:
        y = y * _by_channel(b, affine[0], x) + _by_channel(b, affine[1], x)
    return b.cast(y, node.inputs[0].elem_type)


@down("BatchNormalization", 14)
def batch_norm_without_mode(node: Node, b: Rewriter) -> Results:
    if not node["training_mode"]:
        return b.keep(node, outputs=1, training_mode=None)
    x, scale, bias, *running = _stashed(node, b), *node.inputs[1:]
    axes = [0, *range(2, x.rank)]
    mean = b.op("ReduceMean", x, axes=axes)
    centred = x - mean
    variance = b.op("ReduceMean", centred * centred, axes=axes)
    y = centred / b.op("Sqrt", variance + node["epsilon"]) * _by_channel(b, scale, x) + _by_channel(
        b, bias, x
    )
    updated = [
        old * node["momentum"] + b.cast(b.op("Reshape", new, [-1]), old.elem_type) * (1 - node["momentum"])
        for old, new in zip(running, (mean, variance), strict=True)
    ]
    return [b.cast(y, node.inputs[0].elem_type), *updated]


@up("BatchNormalization", 14)
def batch_norm_for_inference(node: Node, b: Rewriter) -> Results:
    if len(node.outputs) > 1:
        raise CannotRewrite("it is in training mode")
    return b.keep(node)


@up("BatchNormalization", 9)
def batch_norm_without_spatial(node: Node, b: Rewriter) -> Results:
    """With spatial=0, the parameters have a value for each element of a sample."""
    if node["spatial"]:
        return b.keep(node, spatial=None)
    x, scale, bias, mean, variance = node.inputs
    if scale.rank != x.rank - 1:
        raise CannotRewrite("it has spatial=0, but parameters for each channel (`repair` mends this)")
    return (x - mean) / b.op("Sqrt", variance + node["epsilon"]) * scale + bias
