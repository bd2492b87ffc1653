"""Softmax, Gelu, Swish, Celu, Clip and Dropout. Other activations go by ONNX's definitions."""

from __future__ import annotations

import math

from modelbuild.api.lazy import np, onnx
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.opsets.registry import down, retype, up
from modelbuild.graph.rewriter import Results, Rewriter

_SOFTMAXES = "Softmax LogSoftmax Hardmax"


def _is_last(x: Tensor, axis: int) -> bool:
    return axis == -1 or (x.shape is not None and axis == x.rank - 1)


@down(_SOFTMAXES, 13)
def softmax_on_last_axis(node: Node, b: Rewriter) -> Results:
    """Before 13 these work on all the axes from `axis` on, so the two agree only on the last."""
    x, axis = node.inputs[0], node["axis"]
    if _is_last(x, axis):
        return b.keep(node, axis=x.rank - 1 if x.shape else -1)
    if x.shape is None and node.op != "Hardmax":
        shifted = x - b.op("ReduceMax", x, axes=[axis])
        powers = b.op("Exp", shifted)
        total = b.op("ReduceSum", powers, axes=[axis])
        return powers / total if node.op == "Softmax" else shifted - b.op("Log", total)
    swap = list(range(x.rank))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    (result,) = b.keep(node, [b.op("Transpose", x, perm=swap)], axis=x.rank - 1)
    return b.op("Transpose", result, perm=swap)


@up(_SOFTMAXES, 13)
def softmax_on_flattened_axes(node: Node, b: Rewriter) -> Results:
    x, axis = node.inputs[0], node["axis"]
    if _is_last(x, axis) or (x.shape and all(dim == 1 for dim in x.shape[axis + 1 :])):
        return b.keep(node, axis=axis)
    (result,) = b.keep(node, [b.op("Flatten", x, axis=axis)], axis=1)
    return b.op("Reshape", result, b.op("Shape", x))


@down("Gelu", 20)
def gelu(node: Node, b: Rewriter) -> Results:
    """In the order that torch wrote it before opset 20, which compilers know and fuse."""
    x = node.inputs[0]
    if node["approximate"] == "tanh":
        gate = b.op("Tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi))
    else:
        gate = b.op("Erf", x / math.sqrt(2))
    return x * (gate + 1) * 0.5


@down("Swish", 24)
def swish(node: Node, b: Rewriter) -> Results:
    x = node.inputs[0]
    return x * b.op("Sigmoid", x if node["alpha"] == 1 else x * node["alpha"])


@down("Celu", 12)
@retype("Celu")
def celu(node: Node, b: Rewriter) -> Results:
    return b.op("Elu", node.inputs[0] / node["alpha"], alpha=1.0) * node["alpha"]


@retype("Clip")
def clip_by_max_and_min(node: Node, b: Rewriter) -> Results:
    x = node.inputs[0]
    for op, bound in (("Max", node.input(1)), ("Min", node.input(2))):
        x = b.op(op, x, bound) if bound else x
    return x


@down("Clip", 12)
def clip_without_float64(node: Node, b: Rewriter) -> Results:
    """Clip-11 takes float64, but onnxruntime cannot run it, so the result could not be verified."""
    is_double = node.inputs[0].dtype_code == onnx.TensorProto.DOUBLE
    return clip_by_max_and_min(node, b) if is_double else b.keep(node)


@down("Clip", 11)
def clip_bounds_to_attributes(node: Node, b: Rewriter) -> Results:
    bounds = {name: tensor for name, tensor in zip(("min", "max"), node.inputs[1:], strict=False) if tensor}
    if node.inputs[0].kind != "f" or any(tensor.value is None for tensor in bounds.values()):
        return clip_by_max_and_min(node, b)
    values = {name: float(tensor.value.item()) for name, tensor in bounds.items()}
    if "min" in values:
        values["min"] = min(values.values())  # Where the bounds cross, the upper one wins.
    return b.keep(node, node.inputs[:1], **values)


@up("Clip", 11)
def clip_bounds_to_inputs(node: Node, b: Rewriter) -> Results:
    """Both bounds are written: some parsers refuse an absent one."""
    x = node.inputs[0]
    largest = float(np.finfo(x.elem_type).max)
    bounds = [min(max(node[name], -largest), largest) for name in ("min", "max")]
    return b.keep(node, [x, *bounds], min=None, max=None)


@down("Dropout", 12)
def dropout_for_inference(node: Node, b: Rewriter) -> Results:
    x, ratio, training = node.inputs[0], node.input(1), node.input(2)
    if training and training.required("training_mode") and (not ratio or ratio.required("ratio")):
        raise CannotRewrite("it is in training mode")
    results = b.keep(node, [x], outputs=1, seed=None)
    if node.needs(1):
        results.append(b.op("Expand", np.True_, b.op("Shape", x)))
    return results


@down("Dropout", 10)
@up("Dropout", 10)
@up("Dropout", 12)
def dropout_without_mask(node: Node, b: Rewriter) -> Results:
    if node.needs(1):
        raise CannotRewrite("its mask is read, which is not defined before opset 12")
    return b.keep(node, outputs=1, ratio=None)
