"""The graph's inputs as the toolkit wants them: floats, images planar, with mean and std beside the graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from modelbuild.api.lazy import gs, np, onnx
from modelbuild.graph.edit import Editor

TO_PLANAR, TO_INTERLEAVED = [0, 3, 1, 2], [0, 2, 3, 1]


@dataclass(frozen=True)
class Input:
    name: str
    shape: list[int]
    dtype: str
    mean: list[float]
    std: list[float]
    sent: Mapping[str, Any]
    """The recipe's feed."""
    is_interleaved: bool
    """Whether the samples hold it as NHWC."""

    def fitted(self, value: np.ndarray) -> np.ndarray:
        planar = value.transpose(TO_PLANAR) if self.is_interleaved else value
        return np.ascontiguousarray(planar, self.dtype).reshape(self.shape)

    def on_the_board(self) -> dict[str, Any]:
        """For the manifest: Rockchip's runtime takes every tensor of four dimensions as NHWC."""
        port = {"dtype": self.sent.get("dtype", self.dtype), "shape": self.shape}
        if len(self.shape) == 4:
            port |= {"shape": [self.shape[axis] for axis in TO_INTERLEAVED], "layout": "NHWC"}
        return port


def prepare(
    model: onnx.ModelProto, feeds: Mapping[str, Any], normalization: Mapping[str, Any]
) -> tuple[onnx.ModelProto, list[Input]]:
    """The toolkit aborts on an input of bytes, and takes the second axis of any input for its channels."""
    editor, inputs = Editor(model), []
    for index, old in enumerate(list(editor.graph.inputs)):
        name, dtype, shape = old.name, np.dtype(old.dtype).name, list(old.shape)
        numbers = normalization.get(name, {"mean": [0], "std": [1], "layout": None})
        mean, std = numbers["mean"], numbers["std"]
        sent = {"dtype": dtype, **feeds.get(name, {})}
        is_last = len(shape) == 4 and (
            numbers["layout"] == "NHWC" or (not numbers["layout"] and shape[3] in (1, 3) and shape[1] > 4)
        )
        is_bytes = dtype in ("uint8", "int8")
        is_native = len(shape) > 1 or (mean, std) == ([0], [1])
        if is_last or is_bytes or not is_native:
            shape = [shape[axis] for axis in TO_PLANAR] if is_last else shape
            old.name = editor.unique(f"{name}/as_stored")
            x = editor.graph.inputs[index] = gs.Variable(name, np.float32 if is_bytes else old.dtype, shape)
            b = editor.builder(name)
            if not is_native:
                x, mean, std = b.op("Div", b.op("Sub", x, float(mean[0])), float(std[0])), [0], [1]
            x = b.op("Transpose", x, perm=TO_INTERLEAVED) if is_last else x
            for reader in list(old.outputs):
                # What read bytes as floats now reads floats.
                is_cast = not is_bytes or reader.op == "Cast"
                operand = (
                    x
                    if is_cast
                    else b.op("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
                )
                for place in [place for place, each in enumerate(reader.inputs) if each is old]:
                    reader.inputs[place] = operand
        channels = shape[1] if len(shape) > 1 else 1
        mean, std = (np.broadcast_to(values, channels).tolist() for values in (mean, std))
        is_interleaved = len(shape) == 4 and sent.get("layout", "NHWC" if is_last else "NCHW") == "NHWC"
        inputs.append(Input(name, shape, "float32" if is_bytes else dtype, mean, std, sent, is_interleaved))
    return editor.model(), inputs
