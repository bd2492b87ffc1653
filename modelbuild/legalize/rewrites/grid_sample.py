"""A 2D GridSample becomes four Gathers and their weighted sum, or one Gather for the nearest pixel.

The flat index is worked out in int32, since FP16 cannot count past 2048. Bicubic sampling is left alone.
"""

import functools
import itertools

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.legalize.emitter import Emitter
from modelbuild.legalize.rule import Replacement, rule


@rule("GridSample", any_opset=True)
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, grid = node.inputs
    if len(x.shape) != 4 or "cubic" in node.attrs.get("mode", "linear"):
        return None
    batch, channels, height, width = x.shape
    points = b.reshape(grid, [-1, 2])
    columns = _neighbours(b, node, b.slice(points, 1, 0, 1), width)
    rows = _neighbours(b, node, b.slice(points, 1, 1, 2), height)
    pixels = b.reshape(b.transpose(x, [0, 2, 3, 1]), [-1, channels])
    image_starts = np.arange(batch, dtype=np.int32).repeat(points.shape[0] // batch)[:, None] * height
    terms = []
    for (row, row_weight), (column, column_weight) in itertools.product(rows, columns):
        index = b.add(b.mul(b.add(row, image_starts) if batch > 1 else row, width), column)
        picked = b.op("Gather", pixels, b.reshape(index, [-1]), axis=0)
        terms.append(b.mul(picked, b.mul(row_weight, column_weight)))
    return b.transpose(b.reshape(functools.reduce(b.add, terms), [*grid.shape[:3], channels]), [0, 3, 1, 2])


def _neighbours(b: Emitter, node: gs.Node, unit: gs.Tensor, size: int) -> list[tuple[gs.Tensor, gs.Tensor]]:
    """Along one axis, the index and the weight of each pixel that is read."""
    span = size - node.attrs.get("align_corners", 0)
    padding = node.attrs.get("padding_mode", "zeros")
    if padding == "reflection":
        # A triangle wave with a period of 4, which is the identity from -1 to 1.
        turns = b.div(b.add(unit, 1), 4)
        unit = b.sub(b.mul(b.op("Abs", b.sub(turns, b.op("Round", turns))), 4), 1)
    position = b.add(b.mul(unit, span / 2), (size - 1) / 2)
    if padding != "zeros":
        position = b.op("Clip", position, 0, size - 1)
    if node.attrs.get("mode") == "nearest":
        position = b.op("Round", position)
        nearby = [position]
    else:
        nearby = [lower := b.op("Floor", position), b.add(lower, 1)]
    found = []
    for pixel in nearby:
        inside = b.op("Clip", pixel, 0, size - 1)
        # A pixel outside is at least 1 from the one inside that stands for it, which takes its weight to 0.
        distance = b.add(b.op("Abs", b.sub(position, pixel)), b.op("Abs", b.sub(pixel, inside)))
        found.append((b.cast(inside, np.int32), b.op("Relu", b.sub(1, distance))))
    return found
