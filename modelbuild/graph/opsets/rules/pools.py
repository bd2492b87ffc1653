"""Pools: dilations, ceil_mode, and the window that would start in the padding."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Node, Tensor
from modelbuild.graph.opsets.registry import down, up
from modelbuild.graph.rewriter import Results, Rewriter


@dataclass(frozen=True)
class _Axis:
    """The windows along one spatial axis of fixed size."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    count: int

    @property
    def reach(self) -> int:
        """How far the last window ends past the input."""
        return (
            (self.count - 1) * self.stride + (self.kernel - 1) * self.dilation + 1 - self.before - self.size
        )

    def taps(self, with_pads: bool) -> np.ndarray:
        """How many elements each window holds."""
        places = np.arange(self.count)[:, None] * self.stride + np.arange(self.kernel) * self.dilation
        low, high = (0, self.after) if with_pads else (self.before, 0)
        return ((places >= low) & (places < self.before + self.size + high)).sum(1)


def _geometry(node: Node) -> list[tuple[int, int, int, int, int]]:
    """The kernel, stride, dilation and the two pads of each spatial axis."""
    rank = len(node["kernel_shape"])
    pads = node["pads"] or [0] * 2 * rank
    steps = [node[name] or [1] * rank for name in ("strides", "dilations")]
    return list(zip(node["kernel_shape"], steps[0], steps[1], pads[:rank], pads[rank:], strict=True))


def _axes(node: Node) -> list[_Axis]:
    axes = []
    for index, (kernel, stride, dilation, before, after) in enumerate(_geometry(node), 2):
        size, span = node.inputs[0].size(index), (kernel - 1) * dilation + 1
        if node["auto_pad"].startswith("SAME"):
            total = max((-(-size // stride) - 1) * stride + span - size, 0)
            before = (total + (node["auto_pad"] == "SAME_LOWER")) // 2
            after = total - before
        count = (size + before + after - span + (stride - 1) * bool(node["ceil_mode"])) // stride + 1
        if node["ceil_mode"] and (count - 1) * stride >= size + before:
            count -= 1
        axes.append(_Axis(size, kernel, stride, dilation, before, after, count))
    return axes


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
    x, axes = node.inputs[0], _axes(node)
    for index, axis in enumerate(axes, 2):
        if axis.reach < 0:
            if node.needs(1):
                raise CannotRewrite("its indices are read, and its last window starts past the input")
            x = b.op("Slice", x, [0], [axis.reach], [index])
    pads = [axis.before for axis in axes] + [min(axis.after, max(axis.reach, 0)) for axis in axes]
    return b.keep(node, [x], pads=pads, auto_pad=None)


def _covering_pads(axes: list[_Axis]) -> list[int]:
    """The pads with which rounding down gives these windows."""
    return [axis.before for axis in axes] + [max(axis.reach, 0) for axis in axes]


def _window_sums(node: Node, b: Rewriter, x: Tensor) -> Tensor:
    return b.op(
        "Conv",
        x,
        np.ones((x.size(1), 1, *node["kernel_shape"]), x.elem_type),
        group=x.size(1),
        kernel_shape=node["kernel_shape"],
        strides=node["strides"],
        dilations=node["dilations"],
        pads=_covering_pads(_axes(node)),
    )


def _average_by_conv(node: Node, b: Rewriter) -> Tensor:
    x = node.inputs[0]
    taps = reduce(np.multiply.outer, [axis.taps(node["count_include_pad"]) for axis in _axes(node)])
    return _window_sums(node, b, x) / np.maximum(taps, 1).astype(x.elem_type)


@down("AveragePool", 19)
def average_pool_without_dilations(node: Node, b: Rewriter) -> Results:
    return _average_by_conv(node, b) if _is_dilated(node) else b.keep(node, dilations=None)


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
        return _average_by_conv(node, b)
    return b.keep(node, ceil_mode=None, dilations=None, auto_pad=None, pads=_covering_pads(_axes(node)))
