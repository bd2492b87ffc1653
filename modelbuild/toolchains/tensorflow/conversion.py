"""tf2onnx, made to give the same bytes every time, and to convert every kind of FakeQuant."""

import itertools
from typing import Any

import numpy as np
import tensorflow as tf
from tf2onnx import convert, graph, handler, utils
from tf2onnx.optimizer import transpose_optimizer

OPSET = 17

# tf2onnx walks sets of nodes, whose order, and so its generated names, would follow their addresses.
_serials = itertools.count()
graph.Node.__hash__ = lambda node: vars(node).setdefault("serial", next(_serials))


def _initialize_handlers(
    self: Any, stock: Any = transpose_optimizer.TransposeOptimizer._initialize_handlers
) -> None:
    """Without these, a MobileNetV3 keeps two transposes around every activation."""
    stock(self)
    self._handler_map.update(dict.fromkeys(("HardSwish", "HardSigmoid"), self._simple_through_handler))


transpose_optimizer.TransposeOptimizer._initialize_handlers = _initialize_handlers


def to_onnx(path: str, graph_def: Any = None, **source: Any) -> None:
    """A node that cannot be converted keeps its own type, for the caller to find."""
    with tf.device("/cpu:0"):
        convert._convert_common(
            graph_def, "model", output_path=path, opset=OPSET, continue_on_error=True, **source
        )


@handler.tf_op(["FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"])
class FakeQuant:
    """Replaces tf2onnx's own, which takes only 8 bits, one range around zero and no `narrow_range`."""

    @classmethod
    def version_10(cls, ctx: Any, node: Any, **_: Any) -> None:
        ends = [each.get_tensor_value(as_list=False) for each in node.inputs[1:]]
        low, high = np.array(ends or [node.get_attr_value("min"), node.get_attr_value("max")], np.float32)
        first, last = node.get_attr_value("narrow_range", 0), 2 ** node.get_attr_value("num_bits", 8) - 1
        # TensorFlow gives zeros for an empty range, and shifts any other until zero falls on a step.
        scale = np.where(high > low, (high - low) / np.float32(last - first), np.float32(1))
        zero = np.floor(np.clip(first - low / scale, first, last) + 0.5)
        limits = [(end - zero) * scale * (high > low) for end in (first, last)]

        def constant(value: Any, dtype: Any) -> str:
            return ctx.make_const(utils.make_name(node.name), np.asarray(value, dtype)).output[0]

        def add(op: str, *inputs: str, **details: Any) -> str:
            return ctx.make_node(
                op, list(inputs), {"axis": -1} if "Linear" in op else None, **details
            ).output[0]

        value = node.input[0]
        if last > 255:
            raise ValueError(f"{node.name} has more than 8 bits")
        if (first, last) != (0, 255) or np.any(high <= low):
            for op, limit in zip(("Max", "Min"), limits, strict=True):
                value = add(op, value, constant(limit, np.float32), op_name_scope=node.name)
        grid = constant(scale, np.float32), constant(zero, np.uint8)
        value = add("QuantizeLinear", value, *grid, op_name_scope=node.name)
        kept = {"outputs": node.output, "shapes": node.output_shapes, "dtypes": node.output_dtypes}
        ctx.remove_node(node.name)
        add("DequantizeLinear", value, *grid, name=node.name, **kept)
