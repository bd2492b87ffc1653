"""FP16 weights with their smallest values, which pnnx would store as zero, and those that stay FP32.

Below 6e-5, FP16 has subnormal numbers, and ncnn reads them. A first layer that divides by 255 has many.
"""

from __future__ import annotations

from pathlib import Path

from modelbuild.api.lazy import np, onnx
from modelbuild.graph import cost
from modelbuild.graph.float16 import LARGEST

TAGS = {2: (0x01306B47).to_bytes(4, "little"), 4: bytes(4)}
"""In a .bin file, one of these opens each array, by the size of its numbers."""


def rounded(model: onnx.ModelProto, fp32_share: float) -> list[np.ndarray]:
    """Round the weights to FP16, so that pnnx's bytes can be foreseen.

    Return them as the file should hold them: in ncnn's order, and those of the first layers unrounded.
    """
    readers = {node.input[1]: node.op_type for node in model.graph.node if node.op_type in ("Conv", "MatMul")}
    kept = {name for node in cost.first_nodes(model, fp32_share) for name in node.input}
    weights = []
    for tensor in (tensor for tensor in model.graph.initializer if tensor.name in readers):
        values = onnx.numpy_helper.to_array(tensor)
        if abs(values).max(initial=0) < LARGEST:
            half = values.astype(np.float16)
            wanted = values.astype(np.float32) if tensor.name in kept else half
            weights.append(wanted.T if readers[tensor.name] == "MatMul" else wanted)
            tensor.CopyFrom(onnx.numpy_helper.from_array(half.astype(values.dtype), tensor.name))
    return weights


def restore(weights: list[np.ndarray], path: Path) -> None:
    """Weights that pnnx has fused with others, or that cannot be told apart in its file, stay as they are."""
    written = path.read_bytes()
    edits = {}
    for wanted in weights:
        half = wanted.astype(np.float16)
        flushed = _stored(np.where(abs(half) < np.finfo(np.float16).tiny, half * 0, half))
        if flushed != _stored(wanted) and written.count(flushed) == 1:
            edits[written.index(flushed)] = len(flushed), _stored(wanted)
    content = bytearray(written)
    for start, (length, new) in sorted(edits.items(), reverse=True):
        content[start : start + length] = new
    path.write_bytes(content)


def _stored(values: np.ndarray) -> bytes:
    return TAGS[values.itemsize] + values.tobytes() + bytes(values.nbytes % 4)
