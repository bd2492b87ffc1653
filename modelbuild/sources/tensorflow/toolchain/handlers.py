"""The operators that tf2onnx lacks, or takes only some forms of."""

import math
from typing import Any

import numpy as np
from tf2onnx import handler, utils
from tf2onnx.tflite_handlers.tfl_postprocess import TflDetectionPostProcess

FLOAT = 1
"""ONNX's number for float32."""


class _Replacement:
    """Adds the nodes that stand for `node`. An operand that is no tensor's name becomes a constant."""

    def __init__(self, graph: Any, node: Any) -> None:
        self._graph = graph
        self._node = node

    def add(self, op: str, *operands: Any, **attributes: Any) -> str:
        inputs = list(map(self.tensor, operands))
        return self._graph.make_node(op, inputs, attributes, op_name_scope=self._node.name).output[0]

    def finish(self, op: str, *operands: Any, **attributes: Any) -> None:
        """Add the last node, which takes over the name and the output."""
        node = self._node
        kept = {"outputs": node.output, "shapes": node.output_shapes, "dtypes": node.output_dtypes}
        self._graph.remove_node(node.name)
        self._graph.make_node(op, list(map(self.tensor, operands)), attributes, name=node.name, **kept)

    def tensor(self, operand: Any) -> str:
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


@handler.tfl_op("TFL_TFLite_Detection_PostProcess")
class DetectionPostProcess:
    """tf2onnx's own always suppresses within each class. The fast form, which is the default, ranks each
    box by its best class and suppresses across classes."""

    @classmethod
    def version_13(cls, graph: Any, node: Any, **_: Any) -> None:
        option = node.get_attr_value
        if option("use_regular_nms", False):
            TflDetectionPostProcess.version_11(graph, node)
            return
        nodes, count, most = _Replacement(graph, node), option("num_classes"), option("max_detections")
        per_box = min(option("max_classes_per_detection", 1), count)
        boxes = _decoded_boxes(nodes, node)
        # A background class comes first.
        scores = nodes.add("Slice", node.input[1], _ints(-count), _ints(2**31), _ints(2))
        k = nodes.tensor(_ints(per_box))
        best, classes = graph.make_node("TopK", [scores, k], output_count=2, op_name_scope=node.name).output
        ranked = nodes.add("Transpose", nodes.add("Gather", best, _ints(0), axis=2), perm=[0, 2, 1])
        # LiteRT keeps a score that equals the threshold, and ONNX does not.
        lowest = np.nextafter(np.float32(option("nms_score_threshold")), np.float32(-np.inf))
        kept = nodes.add("NonMaxSuppression", boxes, ranked, _ints(most), option("nms_iou_threshold"), lowest)
        kept = nodes.add("Gather", kept, np.int64(2), axis=1)

        def rows(table: str, *row: int) -> str:
            """Those of the boxes that are kept, and then zeros."""
            found = nodes.add("Reshape", nodes.add("Gather", table, kept, axis=1), _ints(1, -1, *row))
            size = most * option("max_classes_per_detection", 1)
            padded = nodes.add("Concat", found, np.zeros((1, size, *row), np.float32), axis=1)
            return nodes.add("Slice", padded, _ints(0), _ints(size), _ints(1))

        results = (
            rows(nodes.add("Tile", boxes, _ints(1, 1, per_box)), 4),
            rows(nodes.add("Cast", classes, to=FLOAT)),
            rows(best),
            nodes.add("Cast", nodes.add("Shape", kept), to=FLOAT),
        )
        for old, new in zip(node.output, results, strict=True):
            graph.replace_all_inputs(old, new)


def _decoded_boxes(nodes: _Replacement, node: Any) -> str:
    """Corners, from offsets against anchors. Both are y, x, height and width; keypoints may follow."""

    def pair(tensor: str, start: int) -> str:
        return nodes.add("Slice", tensor, _ints(start), _ints(start + 2), _ints(-1))

    offsets, _, anchors = node.input
    y, x, height, width = (node.get_attr_value(f"{letter}_scale") for letter in "yxhw")
    shift = nodes.add("Mul", nodes.add("Div", pair(offsets, 0), [y, x]), pair(anchors, 2))
    centre = nodes.add("Add", shift, pair(anchors, 0))
    growth = nodes.add("Exp", nodes.add("Div", pair(offsets, 2), [height, width]))
    half = nodes.add("Mul", nodes.add("Mul", growth, pair(anchors, 2)), 0.5)
    return nodes.add("Concat", nodes.add("Sub", centre, half), nodes.add("Add", centre, half), axis=2)


def _ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)
