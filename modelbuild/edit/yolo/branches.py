"""Finding a YOLO's head in a graph, by its structure: names differ between exporters and releases."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from modelbuild.api.lazy import gs
from modelbuild.graph.nodes import Tensor


@dataclass(frozen=True)
class Level:
    """What the last convolutions give for one stride, each [batch, channels, H, W]."""

    boxes: Tensor
    """For each of four sides: a distance in cells, or the logits of its bins."""
    scores: Tensor
    """Logits."""
    extra: Tensor | None = None
    """A mask's coefficients, or the keypoints."""


def find(output: Tensor) -> list[Level]:
    """From the finest grid on. Empty unless `output` is made of two or three convolutions for each grid."""
    by_grid: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
    seen, stack = set(), [output]
    # Depth first and in the order of the inputs, which is boxes, scores, then the rest.
    while stack:
        tensor = stack.pop()
        if tensor.name in seen or not tensor.inputs or tensor.inputs[0].op == "Shape":
            continue
        seen.add(tensor.name)
        node = tensor.inputs[0]
        if node.op != "Conv" or _weighs_bins(node):
            stack += reversed(node.inputs)
        elif tensor.shape and len(tensor.shape) == 4 and all(isinstance(dim, int) for dim in tensor.shape):
            by_grid[tuple(tensor.shape[2:])].append(tensor)
        else:
            return []
    grids = sorted(by_grid, reverse=True)
    channels = {tuple(tensor.shape[1] for tensor in by_grid[grid]) for grid in grids}
    if len(channels) != 1 or len(counts := channels.pop()) not in (2, 3) or counts[0] % 4:
        return []
    if list(output.shape or ())[1:] != [4 + sum(counts[1:]), sum(rows * columns for rows, columns in grids)]:
        return []
    return [Level(*by_grid[grid]) for grid in grids]


def _weighs_bins(conv: gs.Node) -> bool:
    """The convolution after the softmax over a distance's bins."""
    tensor = conv.inputs[0]
    while tensor.inputs and tensor.inputs[0].op in ("Transpose", "Reshape"):
        tensor = tensor.inputs[0].inputs[0]
    return bool(tensor.inputs) and tensor.inputs[0].op == "Softmax"
