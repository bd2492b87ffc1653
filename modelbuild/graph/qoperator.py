"""From onnxruntime's QOperator form of INT8 to the QDQ form, which other tools read.

1. A QLinear operator becomes its float operator, between DequantizeLinear and QuantizeLinear nodes.
2. So does a node that only moves or picks the integers of one, such as a MaxPool.
3. Left alone: a node whose channels come last, and one with computed scales for its weights or bias.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from modelbuild.api.lazy import np, onnx
from modelbuild.graph import interface, names, tidy, walk

CONTRIB = "com.microsoft"
ELEMENTWISE = (
    "Add",
    "AveragePool",
    "GlobalAveragePool",
    "LeakyRelu",
    "Mul",
    "ReduceMean",
    "Sigmoid",
    "Softmax",
)
FLOAT_OPS = {f"QLinear{op}": op for op in (*ELEMENTWISE, "Concat", "Conv", "MatMul", "Where")} | {
    "QGemm": "Gemm"
}
MOVING = """
    DepthToSpace Expand Flatten Gather MaxPool Pad Reshape Resize Slice Split Squeeze Transpose Unsqueeze
""".split()  # noqa: SIM905
PER_AXIS_OPSET = 13


def is_used(model: onnx.ModelProto) -> bool:
    return any(node.op_type in FLOAT_OPS for node in model.graph.node)


def to_qdq(model: onnx.ModelProto) -> None:
    """In place. Every tensor keeps its name and its type."""
    if not is_used(model):
        return
    tidy.tidy(model)
    writer = _Writer(model)
    for node in model.graph.node:
        writer.write(node)
    model.graph.ClearField("node")
    model.graph.node.extend(writer.nodes)
    if all(node.domain != CONTRIB for node in walk.nodes(model)):
        kept = [entry for entry in model.opset_import if entry.domain != CONTRIB]
        model.ClearField("opset_import")
        model.opset_import.extend(kept)
    tidy.tidy(model)


class _Writer:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._graph, self._unique, self._opset = model.graph, names.fresh(model), interface.opset(model)
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self._grids: dict[str, Sequence[str]] = {}
        """The scale and zero point of each computed tensor of integers."""
        self._floats: dict[tuple[str, ...], str] = {}

    def write(self, node: onnx.NodeProto) -> None:
        attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        inputs = [*node.input, *[""] * 9]
        if node.op_type in FLOAT_OPS and not attributes.pop("channels_last", 0):
            attributes.pop("opset", None)
            operands, grid = self._operands(FLOAT_OPS[node.op_type], inputs, attributes)
            if None not in operands:
                return self._add(node, FLOAT_OPS[node.op_type], operands, attributes, grid)
        elif node.op_type in MOVING and (grid := self._grids.get(inputs[0], ())):
            operands = [self._real(inputs[0], *grid), *node.input[1:]]
            if node.op_type == "Pad" and inputs[2]:
                operands[2] = self._real(inputs[2], *grid)
            # With no value it pads with the integer 0, and a MaxPool's indices are no values.
            pads_zeros = (
                node.op_type == "Pad" and not inputs[2] and attributes.get("mode") in (None, b"constant")
            )
            if not pads_zeros and (len(node.output) == 1 or node.op_type == "Split"):
                return self._add(node, node.op_type, operands, attributes, grid)
        elif node.op_type == "QuantizeLinear" and np.size(scale := self._value(inputs[1])) == 1 and scale:
            self._grids[node.output[0]] = inputs[1:3]
        return self.nodes.append(node)

    def _operands(
        self, op: str, inputs: list[str], attributes: dict[str, Any]
    ) -> tuple[list[Any], Sequence[str]]:
        """As floats, and the result's scale and zero point. Each operand is followed by its own two."""
        if op == "Concat":
            starts = [start for start in range(2, len(inputs), 3) if inputs[start]]
            return [self._real(*inputs[start : start + 3]) for start in starts], inputs[:2]
        if op == "Where":
            return [inputs[0], self._real(*inputs[1:4]), self._real(*inputs[4:7])], inputs[7:9]
        first = self._real(*inputs[:3])
        if op not in ("Add", "Conv", "Gemm", "MatMul", "Mul"):
            return [first], inputs[3:5]
        second = self._real(*inputs[3:6], axis=0 if op == "Conv" or attributes.get("transB") else -1)
        bias, grid = (inputs[6], inputs[7:9]) if op == "Gemm" else (inputs[8], inputs[6:8])
        if not bias:
            return [first, second], grid
        values, *scales = map(self._value, (bias, inputs[1], inputs[4]))
        if any(each is None for each in (values, *scales)):
            return [None], grid
        floats = values * scales[0] * scales[1] * attributes.get("alpha", 1)
        return [first, second, self._constant(bias, floats)], grid

    def _real(self, *operand: str, axis: int = 0) -> str | None:
        name, scale, zero = operand
        if (name, scale, zero) in self._floats:
            return self._floats[name, scale, zero]
        steps = self._value(scale)
        is_per_axis = steps is not None and steps.size > 1
        if is_per_axis and name not in self._constants:
            return None
        if is_per_axis:
            values = self._value(name).astype(np.float32)
            axis %= values.ndim
            points = self._value(zero) if zero else np.zeros(())
            if self._opset < PER_AXIS_OPSET or points.shape != steps.shape:
                shape = [-1, *[1] * (values.ndim - 1 - axis)]
                return self._constant(name, (values - points.reshape(shape)) * steps.reshape(shape))
        real = self._floats[name, scale, zero] = self._unique(f"{name}/float")
        along: dict[str, Any] = {"axis": axis} if is_per_axis else {}
        operands = list(filter(None, (name, scale, zero)))
        self.nodes.append(onnx.helper.make_node("DequantizeLinear", operands, [real], real, **along))
        return real

    def _add(
        self,
        node: onnx.NodeProto,
        op: str,
        operands: list[Any],
        attributes: dict[str, Any],
        grid: Sequence[str],
    ) -> None:
        """A QGemm with no scale for its result gives floats."""
        outputs = [self._unique(f"{name}/unrounded") if grid[0] else name for name in node.output]
        self.nodes.append(
            onnx.helper.make_node(op, operands, outputs, node.name, node.doc_string, **attributes)
        )
        for real, name in zip(outputs, node.output, strict=True) if grid[0] else ():
            label = self._unique(f"{name}/QuantizeLinear")
            self.nodes.append(
                onnx.helper.make_node("QuantizeLinear", [real, *filter(None, grid)], [name], label)
            )
            self._grids[name] = grid

    def _value(self, name: str) -> Any:
        return onnx.numpy_helper.to_array(self._constants[name]) if name in self._constants else None

    def _constant(self, name: str, values: np.ndarray) -> str:
        tensor = onnx.numpy_helper.from_array(values.astype(np.float32), self._unique(f"{name}/float"))
        self._graph.initializer.append(tensor)
        return tensor.name
