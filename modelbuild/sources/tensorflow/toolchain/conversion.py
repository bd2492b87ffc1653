"""tf2onnx, made to give the same bytes every time."""

import itertools
from typing import Any

import handlers  # noqa: F401 (registers them)
import tensorflow as tf
from tf2onnx import convert, graph
from tf2onnx.optimizer.transpose_optimizer import TransposeOptimizer

OPSET = 17

# tf2onnx walks sets of nodes, whose order, and so its generated names, would follow their addresses.
_serials = itertools.count()
graph.Node.__hash__ = lambda node: node.__dict__.setdefault("serial", next(_serials))


def _initialize_handlers(self: Any, stock: Any = TransposeOptimizer._initialize_handlers) -> None:
    """Without these, a MobileNetV3 keeps two transposes around every activation."""
    stock(self)
    self._handler_map.update(dict.fromkeys(("HardSwish", "HardSigmoid"), self._simple_through_handler))


TransposeOptimizer._initialize_handlers = _initialize_handlers


def to_onnx(path: str, graph_def: Any = None, **source: Any) -> None:
    """A node that cannot be converted keeps its own type, for the caller to find."""
    with tf.device("/cpu:0"):
        convert._convert_common(
            graph_def, "model", output_path=path, opset=OPSET, continue_on_error=True, **source
        )
