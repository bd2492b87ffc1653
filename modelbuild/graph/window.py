"""The sliding window of a convolution or a pooling, with every default and `auto_pad` spelt out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Node


@dataclass(frozen=True)
class Window:
    """One spatial axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    ceil: bool

    @classmethod
    def all_of(cls, node: Node, kernel: Sequence[int]) -> list[Window]:
        count, attrs = len(kernel), node.attrs
        strides, dilations = attrs.get("strides", [1] * count), attrs.get("dilations", [1] * count)
        pads, automatic = attrs.get("pads", [0] * 2 * count), attrs.get("auto_pad", "NOTSET")
        windows = []
        for axis in range(count):
            size = node.inputs[0].size(axis + 2)
            before, after = pads[axis], pads[count + axis]
            if automatic.startswith("SAME"):
                reach = (size - 1) // strides[axis] * strides[axis] + (kernel[axis] - 1) * dilations[axis] + 1
                before, after = halves(max(reach - size, 0), automatic)
            ceil = bool(attrs.get("ceil_mode"))
            windows.append(cls(size, kernel[axis], strides[axis], dilations[axis], before, after, ceil))
        return windows

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def nominal_count(self) -> int:
        """The output's length by ONNX's formula."""
        room = self.before + self.size + self.after - self.span
        return (room + (self.stride - 1) * self.ceil) // self.stride + 1

    @property
    def count(self) -> int:
        """The output's length: when rounding up, a window may not start in the padding after the end."""
        last_start = (self.nominal_count - 1) * self.stride - self.before
        return self.nominal_count - (self.ceil and last_start >= self.size)

    @property
    def taps(self) -> np.ndarray:
        """[kernel, count]: the position that each tap reads for each output. Padding is out of range."""
        if self.count < 1:
            raise CannotRewrite("its window is larger than its padded input")
        return (
            np.add.outer(np.arange(self.kernel) * self.dilation, np.arange(self.count) * self.stride)
            - self.before
        )

    @property
    def reach(self) -> int:
        """How far the last window ends past the input's end. It is negative if the last inputs are unread."""
        return (self.count - 1) * self.stride + self.span - self.before - self.size

    @property
    def overhang(self) -> int:
        return max(self.reach, 0)

    def counted(self, with_padding: bool | None) -> np.ndarray:
        """For each output, how many taps its mean is over."""
        first, end = (-self.before, self.size + self.after) if with_padding else (0, self.size)
        return ((self.taps >= first) & (self.taps < end)).sum(axis=0)


def covering_pads(windows: Sequence[Window]) -> list[int]:
    """The pads with which rounding down gives these windows."""
    return [each.before for each in windows] + [each.overhang for each in windows]


def halves(total: int, auto_pad: str) -> tuple[int, int]:
    """Padding before and after. Only SAME_UPPER puts the odd one after."""
    small, large = total // 2, total - total // 2
    return (small, large) if auto_pad == "SAME_UPPER" else (large, small)
