"""Pools: dilations, ceil_mode, and the window that would start in the padding."""

from __future__ import annotations

from functools import reduce

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.opsets.registry import down, up
from modelbuild.graph.rewriter import Results, Rewriter
from modelbuild.graph.window import Window, covering_pads


def _geometry(node: Node) -> list[tuple[int, int, int, int, int]]:
    """The kernel, stride, dilation and the two pads of each spatial axis."""
    rank = len(node["kernel_shape"])
    pads = node["pads"] or [0] * 2 * rank
    steps = [node[name] or [1] * rank for name in ("strides", "dilations")]
    return list(zip(node["kernel_shape"], steps[0], steps[1], pads[:rank], pads[rank:], strict=True))


def _axes(node: Node) -> list[Window]:
    return Window.all_of(node, node["kernel_shape"])


def _is_dilated(node: Node) -> bool:
    return max(node["dilations"] or [1]) > 1


@down("AveragePool LpPool MaxPool", 22)
@up("AveragePool LpPool MaxPool", 22)
def without_window_in_padding(node: Node, b: Rewriter) -> Results:
    """From 22, ceil_mode adds no window that starts past the input. Trim what such a window would read."""
    if not node["ceil_mode"] or all(
        after + stride - 1 <= (kernel - 1) * dilation
        for kernel, stride, dilation, _, after in _geometry(node)
    ):
        return b.keep(node)
    x, pads = trimmed(node, b)
    return b.keep(node, [x], pads=pads, auto_pad=None)


def trimmed(node: Node, b: Rewriter) -> tuple[Tensor, list[int]]:
    """The pool's input and pads, ending where its last window does."""
    x, axes = node.inputs[0], _axes(node)
    for index, axis in enumerate(axes, 2):
        if axis.reach < 0:
            if node.needs(1):
                raise CannotRewrite("its indices are read, and its last window starts past the input")
            x = b.op("Slice", x, [0], [axis.reach], [index])
    return x, [axis.before for axis in axes] + [min(axis.after, axis.overhang) for axis in axes]


def _window_sums(node: Node, b: Rewriter, x: Tensor) -> Tensor:
    return b.op(
        "Conv",
        x,
        np.ones((x.size(1), 1, *node["kernel_shape"]), x.elem_type),
        group=x.size(1),
        kernel_shape=node["kernel_shape"],
        strides=node["strides"],
        dilations=node["dilations"],
        pads=covering_pads(_axes(node)),
    )


def average_by_conv(node: Node, b: Rewriter) -> Tensor:
    x = node.inputs[0]
    taps = reduce(np.multiply.outer, [axis.counted(node["count_include_pad"]) for axis in _axes(node)])
    return _window_sums(node, b, x) / np.maximum(taps, 1).astype(x.elem_type)


@down("AveragePool", 19)
def average_pool_without_dilations(node: Node, b: Rewriter) -> Results:
    return average_by_conv(node, b) if _is_dilated(node) else b.keep(node, dilations=None)


@down("LpPool", 18)
def lp_pool_without_dilations(node: Node, b: Rewriter) -> Results:
    if not _is_dilated(node) and not node["ceil_mode"]:
        return b.keep(node, dilations=None, ceil_mode=None)
    return lp_pool_by_conv(node, b)


def lp_pool_by_conv(node: Node, b: Rewriter) -> Tensor:
    powers = b.op("Pow", b.op("Abs", node.inputs[0]), node["p"])
    return b.op("Pow", _window_sums(node, b, powers), 1 / node["p"])


@down("AveragePool MaxPool", 10)
def ceil_mode_to_pads(node: Node, b: Rewriter) -> Results:
    if _is_dilated(node):
        raise CannotRewrite("dilations need opset 10")
    if not node["ceil_mode"]:
        return b.keep(node, ceil_mode=None, dilations=None)
    if node["count_include_pad"]:
        return average_by_conv(node, b)
    return b.keep(node, ceil_mode=None, dilations=None, auto_pad=None, pads=covering_pads(_axes(node)))
