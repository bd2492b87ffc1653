"""Convolutions that the compiler gets wrong, and their results."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite
from modelbuild.graph.window import Window
from modelbuild.targets.myriad.rounding import SMALLEST

LARGEST_KERNEL = 15
"""Of the convolution engine."""
ON_ENGINE = ("AveragePool", "Concat", "Conv", "ConvTranspose", "MaxPool")
MERGED_ON_ENGINE = ("Add", "BatchNormalization", "Clip", "LeakyRelu", "Mul", "Relu")
"""Each with constants alone as its other inputs."""
PREPROCESSING = ("Cast", "Gather", "Pad", "Resize", "Slice", "Sub", "Transpose")
BYTE = 256.0
NOTABLE_LOSS = 2.0**-10
"""Of a filter's length: twice the most that rounding to FP16 takes."""


@rewrite("Conv")
def small_weights(node: Node, b: Rewriter) -> Results:
    """A first convolution whose weights the compiler would flush gets them times 256, and its input divided.

    Weights become that small when the division of an image by 255 is folded into them. The compiler
    keeps none between 0 and 6e-5. The new factor shares its stage with the mean, if there is one.
    """
    x, weights = node.inputs[0], node.inputs[1].value
    source = x
    while step := source.producer(*PREPROCESSING):
        source = step.inputs[0]
    if source.inputs or weights is None or np.abs(weights).max() * BYTE > 1 / SMALLEST:
        return None
    filters = np.abs(weights.reshape(len(weights), -1), dtype=np.float64)
    # A dead filter is not worth a stage, and stays dead.
    if not ((_loss(filters) > NOTABLE_LOSS) & (_loss(filters * BYTE) < _loss(filters) / 8)).any():
        return None
    return b.like(node, x * (1 / BYTE), weights * BYTE, *node.inputs[2:])


def _loss(filters: np.ndarray) -> np.ndarray:
    """For each row, the share of its length by which it moves: small values go to 0 or to the least."""
    moved = np.minimum(filters, SMALLEST - filters).clip(min=0)
    return np.linalg.norm(moved, axis=1) / np.linalg.norm(filters, axis=1).clip(min=1e-30)


@rewrite("Conv")
def halved_kernel(node: Node, b: Rewriter) -> Results:
    """A Conv with one row of 16 taps is the sum of two with 8, of which only one has the bias.

    The compiler splits it in the same way for the convolution engine, but gives the bias to both.
    """
    x, weights = node.inputs[0], node.inputs[1].value
    if weights is None or weights.shape[2:] not in ((16,), (1, 16)):
        return None
    windows = Window.all_of(node, weights.shape[2:])
    if any(window.before or window.after for window in windows):
        x = b.pad(x, {axis: (window.before, window.after) for axis, window in enumerate(windows, 2)})
    shift, axis = 8 * windows[-1].dilation, x.rank - 1
    form = {key: node.attrs[key] for key in ("group", "strides", "dilations") if key in node.attrs}
    first = b.op("Conv", b.slice(x, axis, 0, -shift), weights[..., :8], *node.inputs[2:], **form)
    return first + b.op("Conv", b.slice(x, axis, shift, x.shape[axis]), weights[..., 8:], **form)


@rewrite("ConvTranspose")
def transposed_as_conv(node: Node, b: Rewriter) -> Results:
    """A transposed convolution that the compiler gets wrong is a Conv on the input with zeros put between.

    It ignores dilations, and mixes up the weights of groups. It also drops the activation after one that it
    cannot move to the convolution engine: a depthwise one, or one with uneven pads or output padding.
    Left alone: a kernel too large for that engine, as in bilinear upsampling, which would cost too much.
    """
    x, weights, shape = node.inputs[0], node.inputs[1].value, node.outputs[0].shape
    if x.rank != 4 or weights is None:
        return None
    kernel, groups, pads = list(weights.shape[2:]), node["group"], node.attrs.get("pads", [0] * 4)
    strides, dilations = (node.attrs.get(key, [1, 1]) for key in ("strides", "dilations"))
    is_even = pads[:2] == pads[2:] and not any(node.attrs.get("output_padding", ()))
    is_for_engine = groups == 1 and is_even and all(np.less(pads[:2], kernel))
    has_stage = max(dilations) == 1 and (groups == 1 or groups == x.shape[1] == shape[1])
    if has_stage and (is_for_engine or max(kernel) > LARGEST_KERNEL):
        return None
    x, widths = _spread(b, x, strides), {}
    for axis, size, dilation, pad in zip((2, 3), kernel, dilations, pads, strict=False):
        before = (size - 1) * dilation - pad
        widths[axis] = (before, shape[axis] + pad - x.shape[axis])
    blocks = weights.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)
    flipped = blocks.reshape(shape[1], -1, *kernel)[:, :, ::-1, ::-1]
    attributes = {"group": groups, "dilations": dilations, "kernel_shape": kernel}
    return b.op("Conv", b.pad(x, widths), flipped, *node.inputs[2:], **attributes)


def _spread(b: Rewriter, x: Tensor, strides: list[int]) -> Tensor:
    """Each value is followed by stride - 1 zeros, on both axes."""
    if max(strides) == 1:
        return x
    scales = np.array([1, 1, *strides], np.float32)
    form = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    repeated = b.op("Resize", x, np.zeros(0, np.float32), scales, **form)
    mask = np.zeros(repeated.shape[2:])
    mask[:: strides[0], :: strides[1]] = 1
    return repeated * mask


@rewrite("Reshape")
def off_chip(node: Node, b: Rewriter) -> Results:
    """A result of the convolution engine with several readers is copied before it is reshaped for a product.

    It lies in the on-chip memory, which a MatMul, a ReduceMax or a norm needs for itself. Behind a Reshape,
    the compiler fails to move it.
    """
    x = node.inputs[0]
    is_needed = any(reader.op in ("MatMul", "ReduceMax") for reader in node.outputs[0].outputs)
    if not is_needed or engine_result(x) is not x or sum(bool(reader.outputs) for reader in x.outputs) < 2:
        return None
    return b.like(node, b.op("Max", x, x), node.inputs[1])


def engine_result(x: Tensor) -> Tensor | None:
    """`x` before any Reshape, if the convolution engine may have written that."""
    while reshape := x.producer("Reshape"):
        x = reshape.inputs[0]
    result = x
    while (step := result.producer(*MERGED_ON_ENGINE)) and all(k.is_constant for k in step.inputs[1:] if k):
        result = step.inputs[0]
    return x if result.producer(*ON_ENGINE) else None
