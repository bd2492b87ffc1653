"""Layers that move values without changing them."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Tensor
from modelbuild.sources.openvino.layer import Emitter, Layer, choose, translates


@translates("ShapeOf")
def shape_of(layer: Layer, b: Emitter) -> Tensor:
    return b.op("Shape", layer.inputs[0])


@translates("Reshape")
def reshape(layer: Layer, b: Emitter) -> Tensor:
    x, shape = layer.inputs
    is_empty = not layer["special_zero"] and shape.is_constant and 0 in shape.value
    return b.op("Reshape", x, b.vector(shape), allowzero=1 if is_empty else None)


@translates("Squeeze")
def squeeze(layer: Layer, b: Emitter) -> Tensor:
    """An axis that is longer than 1 stays."""
    x = layer.inputs[0]
    axes = layer.axes(1) if layer.input(1) else []
    axes = axes or [axis for axis in range(x.rank) if x.size(axis) == 1]
    return b.squeeze(x, *(axis for axis in axes if x.fixed(axis) in (1, None)))


@translates("Unsqueeze")
def unsqueeze(layer: Layer, b: Emitter) -> Tensor:
    return b.unsqueeze(layer.inputs[0], *layer.integers(1, "axes"))


@translates("Transpose")
def transpose(layer: Layer, b: Emitter) -> Tensor:
    x = layer.inputs[0]
    return b.transpose(x, layer.axes(1) or reversed(range(x.rank)))


@translates("Concat")
def concat(layer: Layer, b: Emitter) -> Tensor:
    return b.concat(layer.inputs, layer["axis"])


@translates("Split")
def split(layer: Layer, b: Emitter) -> list[Tensor]:
    return b.multi("Split", layer["num_splits"], layer.inputs[0], axis=layer.axes(1)[0])


@translates("VariadicSplit")
def variadic_split(layer: Layer, b: Emitter) -> list[Tensor]:
    """A length of -1 takes what the others leave."""
    x, (axis,), lengths = layer.inputs[0], layer.axes(1), b.vector(layer.inputs[2])
    rest = b.dims(x, axis) - b.op("ReduceSum", lengths) - 1
    if not lengths.is_constant or -1 in lengths.value:
        lengths = b.op("Where", b.op("Equal", lengths, -1), rest, lengths)
    return b.multi("Split", layer.node.get_output_size(), x, lengths, axis=axis)


@translates("Broadcast")
def broadcast(layer: Layer, b: Emitter) -> Tensor:
    x, shape = layer.inputs[0], b.vector(layer.inputs[1])
    if layer["mode"] in ("explicit", "none"):
        kept = layer.integers(2, "axes_mapping")
        x = b.unsqueeze(x, *(axis for axis in range(shape.size(0)) if axis not in kept))
    return b.op("Expand", x, shape)


@translates("Tile")
def tile(layer: Layer, b: Emitter) -> Tensor:
    x, repeats = layer.inputs[0], b.vector(layer.inputs[1])
    if (missing := x.rank - repeats.size(0)) > 0:
        repeats = b.concat([[1] * missing, repeats], 0)
    return b.op("Tile", b.unsqueeze(x, *range(-missing)), repeats)


@translates("Pad")
def pad(layer: Layer, b: Emitter) -> Tensor:
    x, begin, end = layer.inputs[:3]
    if layer["pad_mode"] == "symmetric":
        widths = zip(layer.integers(1, "pads_begin"), layer.integers(2, "pads_end"), strict=True)
        for axis, width in enumerate(widths):
            if any(width):
                x = b.gather(x, np.pad(np.arange(x.size(axis)), width, "symmetric"), axis)
        return x
    mode = choose(layer, "pad_mode", {name: name for name in ("constant", "edge", "reflect")})
    fill = layer.input(3) if mode == "constant" else None
    return b.op("Pad", x, b.concat([b.vector(begin), b.vector(end)], 0), fill, mode=mode)


@translates("DepthToSpace")
def depth_to_space(layer: Layer, b: Emitter) -> Tensor:
    mode = choose(layer, "mode", {"blocks_first": "DCR", "depth_first": "CRD"})
    return b.op("DepthToSpace", _image(layer), blocksize=layer["block_size"], mode=mode)


@translates("SpaceToDepth")
def space_to_depth(layer: Layer, b: Emitter) -> Tensor:
    x, size = _image(layer), layer["block_size"]
    blocks_first = b.op("SpaceToDepth", x, blocksize=size)
    if layer["mode"] == "blocks_first":
        return blocks_first
    return _shuffled(b, blocks_first, 1, size * size)


@translates("ShuffleChannels")
def shuffle_channels(layer: Layer, b: Emitter) -> Tensor:
    x = layer.inputs[0]
    return _shuffled(b, x, layer["axis"] % x.rank, layer["group"])


@translates("ReorgYolo")
def reorg_yolo(layer: Layer, b: Emitter) -> Tensor:
    """Darknet reads the buffer as an image with fewer channels and longer sides."""
    x, stride = _image(layer), int(np.ravel(layer["stride"])[0])
    channels, height, width = map(x.size, (1, 2, 3))
    spread = b.reshape(x, [-1, channels // stride**2, height * stride, width * stride])
    moved = b.op("SpaceToDepth", spread, blocksize=stride)
    return b.reshape(moved, [-1, channels * stride**2, height // stride, width // stride])


@translates("SpaceToBatch")
def space_to_batch(layer: Layer, b: Emitter) -> Tensor:
    blocks, begin, end = (layer.integers(index, "blocks and pads") for index in (1, 2, 3))
    x = b.op("Pad", layer.inputs[0], [*begin, *end])
    sizes = [x.size(axis) // blocks[axis] for axis in range(1, x.rank)]
    parts = b.reshape(x, [-1, *(size for pair in zip(sizes, blocks[1:], strict=True) for size in pair)])
    moved = b.transpose(parts, [*range(2, parts.rank, 2), 0, *range(1, parts.rank, 2)])
    return b.reshape(moved, [-1, *sizes])


@translates("BatchToSpace")
def batch_to_space(layer: Layer, b: Emitter) -> Tensor:
    blocks, begin, end = (layer.integers(index, "blocks and crops") for index in (1, 2, 3))
    x = layer.inputs[0]
    count, sizes = x.rank - 1, [x.size(axis) for axis in range(1, x.rank)]
    order = [count, *(axis for index in range(count) for axis in (count + 1 + index, index))]
    moved = b.transpose(b.reshape(x, [*blocks[1:], -1, *sizes]), order)
    whole = np.multiply(sizes, blocks[1:])
    joined = b.reshape(moved, [-1, *whole.tolist()])
    return b.op("Slice", joined, begin[1:], (whole - end[1:]).tolist(), range(1, x.rank))


def _image(layer: Layer) -> Tensor:
    if layer.inputs[0].rank != 4:
        raise CannotRewrite("its input is not of rank 4")
    return layer.inputs[0]


def _shuffled(b: Emitter, x: Tensor, axis: int, groups: int) -> Tensor:
    """`axis`, read as `groups` rows and written by columns."""
    before = [0] * axis
    rows = b.reshape(x, [*before, groups, x.size(axis) // groups, -1])
    columns = b.transpose(rows, [*range(axis), axis + 1, axis, axis + 2])
    return b.op("Reshape", columns, b.dims(x, *range(x.rank)))
