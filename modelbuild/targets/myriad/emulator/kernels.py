"""The arithmetic that NumPy lacks or is slow at, by onnxruntime."""

import functools
from typing import Any

import numpy as np
import onnx
import onnxruntime

_SMALL = 4096
"""Below this many elements, NumPy is done before onnxruntime has started."""


def operator(op_type: str, *inputs: np.ndarray, opset: int = 20, **attributes: Any) -> np.ndarray:
    """The first output of one ONNX node."""
    dtypes = tuple(array.dtype for array in inputs)
    session = _session(op_type, opset, dtypes, tuple(attributes.items()))
    return session.run(None, {str(index): np.ascontiguousarray(x) for index, x in enumerate(inputs)})[0]


def widened(values: np.ndarray) -> np.ndarray:
    """FP16 as float32."""
    if values.size < _SMALL:
        return values.astype(np.float32)
    return operator("Cast", values, to=onnx.TensorProto.FLOAT)


def rounded(values: np.ndarray) -> np.ndarray:
    """The nearest FP16 values, as float32."""
    if values.size < _SMALL or values.dtype != np.float32:
        return widened(values.astype(np.float16))
    return widened(operator("Cast", values, to=onnx.TensorProto.FLOAT16))


@functools.lru_cache(maxsize=64)
def _session(
    op_type: str, opset: int, dtypes: tuple[np.dtype, ...], attributes: tuple[tuple[str, Any], ...]
) -> onnxruntime.InferenceSession:
    helper = onnx.helper
    inputs = [
        helper.make_tensor_value_info(str(index), helper.np_dtype_to_tensor_dtype(dtype), None)
        for index, dtype in enumerate(dtypes)
    ]
    node = helper.make_node(op_type, [value.name for value in inputs], ["y"], **dict(attributes))
    graph = helper.make_graph([node], op_type, inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)])
    options = onnxruntime.SessionOptions()
    # Otherwise each session would start threads of its own, and keep its largest result's memory.
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
