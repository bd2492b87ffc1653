"""Shapes, and operators that only move elements."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import END, CannotRewrite, Node
from modelbuild.graph.opsets.registry import down, up
from modelbuild.graph.rewriter import Results, Rewriter


@down("Shape", 15)
def part_of_shape(node: Node, b: Rewriter) -> Results:
    (shape,) = b.keep(node, start=None, end=None)
    if not node["start"] and node["end"] is None:
        return shape
    return b.op("Slice", shape, [node["start"]], [END if node["end"] is None else node["end"]], [0])


@down("Reshape", 14)
def reshape_without_allowzero(node: Node, b: Rewriter) -> Results:
    """Before 14, a 0 in the shape copies the input's size. That matters only for an empty tensor.

    1. A constant shape with a 0 gives an empty constant.
    2. Where the data may be empty, as after a suppression, a 0 is written as -1, which comes to 0.
    3. The model's own inputs are taken not to be empty.
    """
    data, shape = node.inputs
    if node["allowzero"] and shape.value is not None and 0 in shape.value:
        return b.tensor(np.zeros(shape.value, data.elem_type))
    is_filled = data.shape is not None and all(
        dim > 0 if isinstance(dim, int) else dim in b.input_dims for dim in data.shape
    )
    if node["allowzero"] and shape.value is None and not is_filled:
        shape = shape - b.cast(b.op("Equal", shape, 0), np.int64)
    return b.keep(node, [data, shape], allowzero=None)


@down("DepthToSpace", 11)
def depth_to_space_without_mode(node: Node, b: Rewriter) -> Results:
    """CRD is DCR with the channels in another order."""
    x, cell = node.inputs[0], node["blocksize"] ** 2
    if node["mode"] == "CRD":
        x = b.op("Gather", x, np.arange(x.size(1), dtype=np.int64).reshape(-1, cell).T.ravel(), axis=1)
    return b.keep(node, [x], mode=None)


@down("Col2Im", 18)
def col2im(node: Node, b: Rewriter) -> Results:
    """A transposed convolution in which each channel's kernel marks its own place in the block."""
    x = node.inputs[0]
    image, block = node.inputs[1].required("image_shape"), node.inputs[2].required("block_shape")
    rank, cell = len(block), int(block.prod())
    strides, dilations = node["strides"] or [1] * rank, node["dilations"] or [1] * rank
    pads = node["pads"] or [0] * 2 * rank
    steps, spare = np.divmod(image + pads[:rank] + pads[rank:] - (block - 1) * dilations - 1, strides)
    channels = x.size(1) // cell
    kernels = np.tile(np.eye(cell, dtype=x.elem_type), (channels, 1)).reshape(-1, 1, *block)
    return b.op(
        "ConvTranspose",
        b.op("Reshape", x, [0, 0, *(steps + 1)]),
        kernels,
        kernel_shape=block.tolist(),
        group=channels,
        strides=strides,
        dilations=dilations,
        pads=pads,
        output_padding=spare.tolist(),
    )


@down("GRU LSTM RNN", 14)
def time_first(node: Node, b: Rewriter) -> Results:
    """With layout=1, the batch comes first in the input, the outputs and the states."""
    if not node["layout"]:
        return b.keep(node, layout=None)
    inputs = [
        x and b.transpose(x, [1, 0, 2]) if index in (0, 5, 6) else x for index, x in enumerate(node.inputs)
    ]
    y, *states = b.add(node.op, node.opset, inputs, node.attrs | {"layout": None}, len(node.outputs))
    return [b.transpose(y, [2, 0, 1, 3]), *(b.transpose(state, [1, 0, 2]) for state in states)]


@up("Scan", 9)
def scan_without_batch(node: Node, b: Rewriter) -> Results:
    """Scan-8 has a batch axis, and a length for each of its items."""
    lengths, *inputs = node.inputs
    if lengths or any(x.size(0) != 1 for x in inputs):
        raise CannotRewrite("it has a batch of sequences")
    items = [b.op("Squeeze", x, axes=[0]) for x in inputs]
    results = b.keep(node, items, directions=None, scan_input_directions=node["directions"])
    return [b.op("Unsqueeze", result, axes=[0]) for result in results]
