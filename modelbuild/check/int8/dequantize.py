"""Turning a model that is quantized already back into a float one, which any quantizer can take.

1. Quantized constants get the values that they stand for.
2. A tensor that is quantized and dequantized again is only clipped: its range may stand for a ReLU.
3. Any other QuantizeLinear or DequantizeLinear, as at a uint8 input, becomes plain arithmetic.

A node whose scale is computed, or is one for each block, is left alone.
"""

from __future__ import annotations

from dataclasses import dataclass

from modelbuild.api.lazy import gs, np, onnx
from modelbuild.graph import walk
from modelbuild.graph.edit import Builder, Editor, constant

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"


def to_float(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model` is of opset 11 or later."""
    if not any(node.op_type == DEQUANTIZE for node in walk.nodes(model)):
        return model
    editor = Editor(model)
    # Dequantizers first, while each can still see its quantizer.
    for op, rewrite in ((DEQUANTIZE, _dequantize), (QUANTIZE, _quantize)):
        for node, build in editor.nodes():
            if node.op == op and (grid := _grid(node)):
                rewrite(node, grid, build)
    return editor.model()


@dataclass(frozen=True)
class _Grid:
    """`scale` and `zero` are floats, shaped to broadcast. `dtype` is that of the integers."""

    scale: np.ndarray
    zero: np.ndarray
    dtype: np.dtype

    @property
    def ends(self) -> np.ndarray:
        return np.array([np.iinfo(self.dtype).min, np.iinfo(self.dtype).max], self.scale.dtype)


def _grid(node: gs.Node) -> _Grid | None:
    integers = node.outputs[0] if node.op == QUANTIZE else node.inputs[0]
    scale = constant(node.inputs[1])
    zero = constant(node.inputs[2]) if len(node.inputs) > 2 and node.inputs[2].name else np.zeros(())
    if scale is None or zero is None or node.attrs.get("block_size"):
        return None
    if not isinstance(integers.dtype, np.dtype) or integers.dtype.kind not in "iu":
        return None
    shape: list[int] = []
    if scale.size > 1:
        if integers.shape is None:
            return None
        shape = [-1] + [1] * (~node.attrs.get("axis", 1) % len(integers.shape))
    return _Grid(scale.reshape(shape), zero.astype(scale.dtype).reshape(shape), integers.dtype)


def _dequantize(node: gs.Node, grid: _Grid, build: Builder) -> None:
    source = node.inputs[0]
    steps, unrounded = constant(source), None
    if source.inputs and source.inputs[0].op == QUANTIZE and (earlier := _grid(source.inputs[0])):
        if (weights := constant(source.inputs[0].inputs[0])) is not None:
            steps = np.clip(np.rint(weights / earlier.scale) + earlier.zero, *earlier.ends)
        elif grid.scale.size == 1 and grid == earlier:
            unrounded = source.inputs[0].inputs[0]
    if steps is not None:
        result = build.op("Identity", (steps.astype(grid.scale.dtype) - grid.zero) * grid.scale)
    elif unrounded is not None:
        result = build.op("Clip", unrounded, *(grid.ends - grid.zero) * grid.scale)
    else:
        floats = build.op("Cast", source, to=onnx.helper.np_dtype_to_tensor_dtype(grid.scale.dtype))
        result = build.op("Mul", build.op("Sub", floats, grid.zero), grid.scale)
    build.replace(node, result)


def _quantize(node: gs.Node, grid: _Grid, build: Builder) -> None:
    steps = build.op("Add", build.op("Round", build.op("Div", node.inputs[0], grid.scale)), grid.zero)
    to = onnx.helper.np_dtype_to_tensor_dtype(grid.dtype)
    build.replace(node, build.op("Cast", build.op("Clip", steps, *grid.ends), to=to))
