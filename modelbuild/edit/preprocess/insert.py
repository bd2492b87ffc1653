"""Putting an input's preprocessing in front of the graph. The input keeps its name.

This edits the protobuf in place, so that no weight is copied.
"""

from __future__ import annotations

from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.edit.preprocess.fold import fold
from modelbuild.edit.preprocess.pipeline import Pipeline
from modelbuild.edit.preprocess.pixels import CHROMA_GAINS, LUMA_GAIN, PixelMap, unit
from modelbuild.graph import interface, names, walk


def lowest_opset(pipeline: Pipeline) -> int:
    """Half-pixel Resize and Round came with opset 11."""
    return 11 if pipeline.sizes or pipeline.frame or rounds(pipeline) else 7


def rounds(pipeline: Pipeline) -> bool:
    """Whether the network takes integers that are computed as floats."""
    return "int" in pipeline.model.port.dtype and _computes(pipeline)


def insert(model: onnx.ModelProto, pipeline: Pipeline) -> str:
    """Returns what was done, in a few words. The graph is left to be tidied."""
    feed, wanted = pipeline.feed, pipeline.model
    name = feed.port.name
    if any(port.name == name for port in interface.outputs(model)):
        raise BuildError("this input is also an output, so it cannot be preprocessed.", ("preprocess", name))
    chain = _Chain(model, name)
    dtype, layout = feed.port.dtype, feed.layout
    if pipeline.frame:
        _unpack(chain, pipeline)
        layout = "NCHW"
    pixels = PixelMap.of(pipeline)
    rest = fold(model.graph, name, pixels, chain.unique) if wanted.layout == "NCHW" else None
    pixels = rest or pixels
    if _computes(pipeline) or layout != wanted.layout:
        dtype = chain.cast(dtype, "float32")
    becomes_grey = wanted.color == "GRAY" and feed.color != "GRAY"
    if pipeline.sizes or becomes_grey or wanted.layout == "NCHW":
        layout = chain.transpose(layout, "NCHW")
    if pipeline.sizes:
        _resize(chain, pipeline)
    _map_pixels(chain, pixels, layout)
    chain.transpose(layout, wanted.layout)
    if rounds(pipeline):
        limits = np.iinfo(wanted.port.dtype)
        chain.add("Round")
        chain.add("Clip", np.float32(limits.min), np.float32(limits.max))
    chain.cast(dtype, wanted.port.dtype)
    chain.attach(pipeline.sent)
    return f"{pipeline.sent}{', folded into the first convolution' if rest else ''}"


def _computes(pipeline: Pipeline) -> bool:
    wanted = pipeline.model.port.dtype
    narrows = "int" in wanted and not np.can_cast(pipeline.feed.port.dtype, wanted)
    return bool(pipeline.sizes) or not PixelMap.of(pipeline).is_identity or narrows


def _unpack(chain: _Chain, pipeline: Pipeline) -> None:
    """To planar floats. One convolution reads each pair of bytes."""
    chain.cast(pipeline.sent.dtype, "float32")
    chain.transpose(pipeline.feed.layout, "NCHW")
    pairs = {"kernel_shape": [1, 2], "strides": [1, 2]}
    if pipeline.frame == "RAW16":
        chain.add("Conv", np.array([[[[1, 256]]]], np.float32) / unit(pipeline), **pairs)
        return
    frame, height = chain.tensor, pipeline.feed.dim("H")
    chain.add("Slice", *np.array([[0], [height], [2]], np.int64))
    chain.add("Sub", np.float32(16))
    chain.add("Relu")
    luma = chain.add("Mul", np.float32(LUMA_GAIN))
    chain.tensor = frame
    chain.add("Slice", *np.array([[height], [height * 3 // 2], [2]], np.int64))
    chain.add("Sub", np.float32(128))
    chain.add("Conv", np.array(CHROMA_GAINS, np.float32).reshape(3, 1, 1, 2), **pairs)
    nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    region = "" if chain.opset >= 13 else np.zeros(0, np.float32)
    chain.add("Resize", region, np.array([1, 1, 2, 2], np.float32), **nearest)
    chain.add("Add", luma)
    chain.add("Clip", np.float32(0), np.float32(255))


def _resize(chain: _Chain, pipeline: Pipeline) -> None:
    assert pipeline.sizes
    scaled, wanted = map(np.array, pipeline.sizes)
    leading = [pipeline.feed.dim("N"), pipeline.feed.dim("C")]
    image = chain.tensor
    sizes: Any
    if all(isinstance(dim, int) for dim in leading):
        sizes = np.array([*leading, *scaled], np.int64)
    else:
        chain.add("Shape")
        chain.add("Slice", np.array([0], np.int64), np.array([2], np.int64))
        sizes = chain.add("Concat", scaled.astype(np.int64), axis=0)
    # Before opset 13, `roi` and `scales` must be there, empty.
    unused = "" if chain.opset >= 13 else np.zeros(0, np.float32)
    chain.tensor = image
    chain.add("Resize", unused, unused, sizes, mode="linear", coordinate_transformation_mode="half_pixel")
    spare = np.abs(wanted - scaled).astype(np.int64)
    if (scaled < wanted).any():
        _pad(chain, np.array([0, 0, *(spare // 2), 0, 0, *(spare - spare // 2)], np.int64), pipeline)
    elif spare.any():
        chain.add("Slice", spare // 2, spare // 2 + wanted, np.array([2, 3], np.int64))


def _pad(chain: _Chain, pads: np.ndarray, pipeline: Pipeline) -> None:
    """Pad has one value for all channels, so a colour is taken off first."""
    color = np.array(pipeline.options.padding, np.float32) / unit(pipeline)
    if len(color) == 1:
        chain.add("Pad", pads, *color[color != 0])
        return
    chain.add("Sub", color.reshape(1, -1, 1, 1))
    chain.add("Pad", pads)
    chain.add("Add", color.reshape(1, -1, 1, 1))


def _map_pixels(chain: _Chain, pixels: PixelMap, layout: str) -> None:
    axis = layout.index("C")
    if pixels.mix is not None:
        rows, columns = pixels.mix.shape
        if rows == columns:
            chain.add("Gather", pixels.mix.argmax(axis=1).astype(np.int64), axis=axis)
        elif columns == 1:
            chain.add("Concat", chain.tensor, chain.tensor, axis=axis)
        else:
            chain.add("Conv", pixels.mix[:, :, None, None].astype(np.float32), kernel_shape=[1, 1])
    for op, values, neutral in (("Sub", pixels.shift, 0), ("Mul", pixels.scale, 1)):
        if (values != neutral).any():
            shape = [-1 if index == axis else 1 for index in range(4)] if values.size > 1 else []
            chain.add(op, values.astype(np.float32).reshape(shape))


class _Chain:
    """Nodes in a row, each reading the one before."""

    def __init__(self, model: onnx.ModelProto, name: str) -> None:
        self.tensor = self._name = name
        self.opset = interface.opset(model)
        self._model = model
        self._nodes: list[onnx.NodeProto] = []
        self.unique = names.fresh(model)

    def add(self, op: str, *operands: Any, **attributes: Any) -> str:
        name = self.unique(f"{self._name}/preprocess/{op}")
        inputs = [self.tensor]
        for operand in operands:
            if not isinstance(operand, str):
                constant = onnx.numpy_helper.from_array(np.asarray(operand), self.unique(f"{name}/constant"))
                self._model.graph.initializer.append(constant)
                operand = constant.name
            inputs.append(operand)
        self.tensor = self.unique(f"{name}_output")
        self._nodes.append(onnx.helper.make_node(op, inputs, [self.tensor], name, **attributes))
        return self.tensor

    def cast(self, dtype: str, wanted: str) -> str:
        if dtype != wanted:
            self.add("Cast", to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(wanted)))
        return wanted

    def transpose(self, layout: str, wanted: str) -> str:
        if layout != wanted:
            self.add("Transpose", perm=[layout.index(letter) for letter in wanted])
        return wanted

    def attach(self, port: Port) -> None:
        """Let the input's readers read the end of the chain, and declare the input as `port`."""
        for node in walk.nodes(self._model):
            if self._name in node.input:
                node.input[:] = [self.tensor if name == self._name else name for name in node.input]
        for index, node in enumerate(self._nodes):
            self._model.graph.node.insert(index, node)
        kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
        declared = next(value for value in self._model.graph.input if value.name == self._name)
        declared.CopyFrom(onnx.helper.make_tensor_value_info(self._name, kind, port.shape))
