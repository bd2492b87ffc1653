"""The operators that tf2onnx lacks, or takes only some forms of."""

import math
from typing import Any

import numpy as np
from tf2onnx import handler, utils


class _Replacement:
    """Adds the nodes that stand for `node`. An operand that is no tensor's name becomes a constant."""

    def __init__(self, graph: Any, node: Any) -> None:
        self._graph = graph
        self._node = node

    def add(self, op: str, *operands: Any, **attributes: Any) -> str:
        inputs = list(map(self._tensor, operands))
        return self._graph.make_node(op, inputs, attributes, op_name_scope=self._node.name).output[0]

    def finish(self, op: str, *operands: Any, **attributes: Any) -> None:
        """Add the last node, which takes over the name and the output."""
        node = self._node
        kept = {"outputs": node.output, "shapes": node.output_shapes, "dtypes": node.output_dtypes}
        self._graph.remove_node(node.name)
        self._graph.make_node(op, list(map(self._tensor, operands)), attributes, name=node.name, **kept)

    def _tensor(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        value = np.asarray(operand, getattr(operand, "dtype", np.float32))
        return self._graph.make_const(utils.make_name(self._node.name), value).output[0]


@handler.tf_op(["FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"])
class FakeQuant:
    """Up to 8 bits. tf2onnx's own takes exactly 8, one range around zero, and no `narrow_range`."""

    @classmethod
    def version_13(cls, graph: Any, node: Any, **_: Any) -> None:
        ends = [each.get_tensor_value(as_list=False) for each in node.inputs[1:]]
        low, high = np.array(ends or [node.get_attr_value("min"), node.get_attr_value("max")], np.float32)
        first, last = node.get_attr_value("narrow_range", 0), 2 ** node.get_attr_value("num_bits", 8) - 1
        if last > 255:
            return
        # TensorFlow gives zeros for an empty range, and shifts any other until zero falls on a step.
        scale = np.where(high > low, (high - low) / np.float32(last - first), np.float32(1))
        zero = np.floor(np.clip(first - low / scale, first, last) + 0.5)
        nodes, value = _Replacement(graph, node), node.input[0]
        if (first, last) != (0, 255) or np.any(high <= low):
            for op, end in (("Max", first), ("Min", last)):
                value = nodes.add(op, value, (end - zero) * scale * (high > low))
        grid = scale, zero.astype(np.uint8)
        nodes.finish("DequantizeLinear", nodes.add("QuantizeLinear", value, *grid, axis=-1), *grid, axis=-1)


@handler.tfl_op(["TFL_RELU_0_TO_1", "TFL_RELU_N1_TO_1"])
class BoundedRelu:
    @classmethod
    def version_11(cls, graph: Any, node: Any, **_: Any) -> None:
        _Replacement(graph, node).finish("Clip", node.input[0], -1 if "N1" in node.type else 0, 1)


@handler.tfl_op("TFL_GELU")
class Gelu:
    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        nodes, x = _Replacement(graph, node), node.input[0]
        if node.get_attr_value("approximate", False):
            cubic = nodes.add("Add", x, nodes.add("Mul", nodes.add("Pow", x, 3), 0.044715))
            gate = nodes.add("Tanh", nodes.add("Mul", cubic, math.sqrt(2 / math.pi)))
        else:
            gate = nodes.add("Erf", nodes.add("Div", x, math.sqrt(2)))
        nodes.finish("Mul", nodes.add("Mul", x, nodes.add("Add", gate, 1)), 0.5)


@handler.tf_op("Erfc")
class Erfc:
    """What TensorFlow's own GELU is made of."""

    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        nodes = _Replacement(graph, node)
        nodes.finish("Sub", 1, nodes.add("Erf", node.input[0]))
