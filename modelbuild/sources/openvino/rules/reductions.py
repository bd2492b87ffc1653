"""Sums over axes: reductions, normalizations and matrix products."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Tensor
from modelbuild.sources.openvino.layer import Emitter, Layer, translates


@translates("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
def reduce(layer: Layer, b: Emitter) -> Tensor:
    return _reduced(b, layer.type, layer.inputs[0], layer.axes(1), layer["keep_dims"])


@translates("ReduceLogicalAnd", "ReduceLogicalOr")
def reduce_logical(layer: Layer, b: Emitter) -> Tensor:
    op = "ReduceMin" if layer.type.endswith("And") else "ReduceMax"
    return _reduced(b, op, b.cast(layer.inputs[0], np.float32), layer.axes(1), layer["keep_dims"])


@translates("CumSum")
def cum_sum(layer: Layer, b: Emitter) -> Tensor:
    axis = np.int64(layer.axes(1)[0] if layer.input(1) else 0)
    flags = {name: int(layer[name]) for name in ("exclusive", "reverse")}
    return b.op("CumSum", layer.inputs[0], axis, **flags)


@translates("Softmax", "LogSoftmax")
def softmax(layer: Layer, b: Emitter) -> Tensor:
    return b.op(layer.type, layer.inputs[0], axis=layer["axis"])


@translates("MVN")
def mvn(layer: Layer, b: Emitter) -> Tensor:
    x = layer.inputs[0]
    axes = layer.axes(1) if layer.input(1) else list(range(1 if layer["across_channels"] else 2, x.rank))
    centred = x - _reduced(b, "ReduceMean", x, axes)
    if not layer["normalize_variance"]:
        return centred
    variance, eps = _reduced(b, "ReduceMean", b.op("Pow", centred, 2.0), axes), float(layer["eps"])
    if str(layer["eps_mode"]).lower() == "outside_sqrt":
        return centred / (b.op("Sqrt", variance) + eps)
    return centred / b.op("Sqrt", variance + eps)


@translates("NormalizeL2")
def normalize_l2(layer: Layer, b: Emitter) -> Tensor:
    x = layer.inputs[0]
    squares = _reduced(b, "ReduceSum", x * x, layer.axes(1))
    return x / b.op("Sqrt", b.op(layer["eps_mode"].title(), squares, float(layer["eps"])))


@translates("GRN")
def grn(layer: Layer, b: Emitter) -> Tensor:
    x = layer.inputs[0]
    return x / b.op("Sqrt", _reduced(b, "ReduceSum", x * x, [1]) + float(layer["bias"]))


@translates("LRN")
def lrn(layer: Layer, b: Emitter) -> Tensor:
    x, size = layer.inputs[0], layer["size"]
    alpha, beta, bias = (float(layer[name]) for name in ("alpha", "beta", "bias"))
    if layer.axes(1) == [1]:
        return b.op("LRN", x, alpha=alpha, beta=beta, bias=bias, size=size)
    if layer.axes(1) != [2, 3] or size % 2 == 0:
        raise CannotRewrite("it spans neither the channels nor an odd square of pixels")
    mean = b.op("AveragePool", x * x, kernel_shape=[size] * 2, pads=[size // 2] * 4, count_include_pad=1)
    return x / b.op("Pow", mean * alpha + bias, beta)


@translates("BatchNormInference")
def batch_norm(layer: Layer, b: Emitter) -> Tensor:
    """Version 1 takes the data third."""
    data_first = sorted(layer.inputs, key=lambda x: x.rank == 1)
    return b.op("BatchNormalization", *data_first, epsilon=float(layer["epsilon"]))


@translates("GroupNormalization")
def group_norm(layer: Layer, b: Emitter) -> Tensor:
    (x, scale, bias), groups = layer.inputs, layer["num_groups"]
    grouped, ones = b.reshape(x, [0, groups, -1]), np.ones(groups, np.float32)
    normal = b.op("InstanceNormalization", grouped, ones, 0 * ones, epsilon=float(layer["epsilon"]))
    per_channel = [-1, *[1] * (x.rank - 2)]
    shaped = b.op("Reshape", normal, b.dims(x, *range(x.rank)))
    return shaped * b.reshape(scale, per_channel) + b.reshape(bias, per_channel)


@translates("MatMul")
def mat_mul(layer: Layer, b: Emitter) -> Tensor:
    flags = layer["transpose_a"], layer["transpose_b"]
    operands = (_swapped(b, x) if flag else x for x, flag in zip(layer.inputs, flags, strict=True))
    return b.op("MatMul", *operands)


@translates("Einsum")
def einsum(layer: Layer, b: Emitter) -> Tensor:
    return b.op("Einsum", *layer.inputs, equation=layer["equation"])


@translates("ScaledDotProductAttention")
def attention(layer: Layer, b: Emitter) -> Tensor:
    query, key, value = layer.inputs[:3]
    if layer.input(5):
        raise CannotRewrite("it has a sink")
    scores = b.op("MatMul", query * (layer.input(4) or query.size(-1) ** -0.5), _swapped(b, key))
    mask = b.tensor(np.tri(query.size(-2), key.size(-2), dtype=bool)) if layer["causal"] else layer.input(3)
    if mask and mask.kind == "b":
        mask = b.op("Where", mask, 0.0, float(np.finfo(np.float32).min))
    return b.op("MatMul", b.op("Softmax", scores + mask if mask else scores, axis=-1), value)


def _swapped(b: Emitter, x: Tensor) -> Tensor:
    return b.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2]) if x.rank > 1 else x


def _reduced(b: Emitter, op: str, x: Tensor, axes: list[int], keeps: bool = True) -> Tensor:
    if not axes:
        return x
    if op == "ReduceSum":
        return b.op(op, x, axes, keepdims=int(keeps))
    return b.op(op, x, axes=axes, keepdims=int(keeps))
