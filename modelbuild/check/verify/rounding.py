"""What a graph's own rounding explains, so that no runtime is blamed for it."""

from __future__ import annotations

from modelbuild.api.lazy import np, onnx
from modelbuild.check.verify.samples import Tensors
from modelbuild.graph import names, shapes, walk
from modelbuild.graph.varying import varying

SIGMOID_STEP = 2.0**-22
MOVES_ONLY = {"Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose"}
INEXACT = {"Add", "Sub", "Mul", "Div", "Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization"}

Grids = dict[str, tuple[float, float]]
"""The step and the zero of each output that has them, in that output's own units."""


def grids(model: onnx.ModelProto) -> Grids:
    """One step of a quantized output is no error. Nor is the last bit of a sigmoid: onnxruntime's is exact
    to about 1e-7, which is all of the output where a detector sees nothing."""
    producers = {name: node for node in model.graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in model.graph.initializer}

    def parameter(node: onnx.NodeProto, position: int) -> float:
        tensor = constants.get(node.input[position]) if position < len(node.input) else None
        is_known = tensor is not None and walk.byte_size(tensor) <= walk.SMALL
        return float(onnx.numpy_helper.to_array(tensor).max()) if is_known and tensor else 0.0

    found = {}
    for output in model.graph.output:
        node = producers.get(output.name, onnx.NodeProto())
        while node.op_type in MOVES_ONLY:
            node = producers.get(node.input[0], onnx.NodeProto())
        if node.op_type == "QuantizeLinear":
            found[output.name] = 1.0, parameter(node, 2)
        elif node.op_type == "DequantizeLinear":
            found[output.name] = parameter(node, 1), 0.0
        elif node.op_type == "Sigmoid":
            found[output.name] = SIGMOID_STEP, 0.0
    return found


def without_steps(actual: Tensors, expected: Tensors, found: Grids) -> tuple[Tensors, Tensors]:
    """Both from their zeros, with `actual` moved by at most one step towards `expected`."""
    actual, expected = dict(actual), dict(expected)
    for name, (step, zero) in found.items():
        if name in actual and name in expected and actual[name].shape == expected[name].shape:
            ours, expected[name] = (np.subtract(side[name], zero, dtype=float) for side in (actual, expected))
            actual[name] = np.clip(expected[name], ours - step, ours + step)
    return actual, expected


def rounded_otherwise(model: onnx.ModelProto) -> onnx.ModelProto:
    """Edit `model` so that each float32 input, sum and product is off by its last bit, up and down in turn.

    Its outputs then move about as far as they are from those in float64, which onnxruntime cannot
    compute: it has no Conv in that type.
    """
    shapes.infer(model)
    graph, live, unique = model.graph, varying(model), names.dispenser(names.everywhere(model))
    values = (*graph.input, *graph.value_info, *graph.output)
    floats = live & {
        each.name for each in values if each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    }
    factors = [unique("last_bit_up"), unique("last_bit_down")]
    for name, sign in zip(factors, (1, -1), strict=True):
        graph.initializer.append(onnx.numpy_helper.from_array(np.array(1 + sign * 2.0**-23, "f"), name))
    moved = {value.name: unique(value.name) for value in graph.input if value.name in floats}
    nodes = [onnx.helper.make_node("Mul", [name, factors[0]], [new]) for name, new in moved.items()]
    count = 0
    for node in graph.node:
        node.input[:] = [moved.get(name, name) for name in node.input]
        nodes.append(node)
        if node.op_type in INEXACT and (name := node.output[0]) in floats:
            node.output[0], count = unique(name), count + 1
            nodes.append(onnx.helper.make_node("Mul", [node.output[0], factors[count % 2]], [name]))
    graph.ClearField("node")
    graph.node.extend(nodes)
    return model
