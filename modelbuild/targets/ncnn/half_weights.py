"""FP16 weights with their smallest values, which pnnx would store as zero.

Below 6e-5, FP16 has subnormal numbers, and ncnn reads them. A first layer that divides by 255 has many.
"""

from __future__ import annotations

from pathlib import Path

from modelbuild.api.lazy import np, onnx
from modelbuild.graph.float16 import LARGEST

TAG = (0x01306B47).to_bytes(4, "little")
"""In a .bin file, it opens each array of FP16."""


def rounded(model: onnx.ModelProto) -> list[np.ndarray]:
    """Round the weights to FP16, so that pnnx's bytes can be foreseen, and give them in ncnn's order."""
    readers = {node.input[1]: node.op_type for node in model.graph.node if node.op_type in ("Conv", "MatMul")}
    weights = []
    for tensor in (tensor for tensor in model.graph.initializer if tensor.name in readers):
        values = onnx.numpy_helper.to_array(tensor)
        if abs(values).max(initial=0) < LARGEST:
            half = values.astype(np.float16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(half.astype(values.dtype), tensor.name))
            weights.append(half.T if readers[tensor.name] == "MatMul" else half)
    return weights


def restore(weights: list[np.ndarray], path: Path) -> None:
    """Weights that pnnx has fused with others, or that cannot be told apart in its file, stay as they are."""
    written = path.read_bytes()
    content = bytearray(written)
    for half in weights:
        flushed = TAG + np.where(abs(half) < np.finfo(np.float16).tiny, half * 0, half).tobytes()
        if flushed != TAG + half.tobytes() and written.count(flushed) == 1:
            start = written.index(flushed)
            content[start : start + len(flushed)] = TAG + half.tobytes()
    path.write_bytes(content)
