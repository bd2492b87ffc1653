"""A model of any format as a list of layers in graph order, and which of them to leave in float."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

MASK = -1e4
"""A value this low before a softmax is an attention mask."""
BINS = 64
"""A heavy layer with no more constants than this holds positions, and nothing learned."""


@dataclass(frozen=True)
class Layer:
    """It is `heavy` if it is a convolution or a matrix product."""

    name: str
    op: str
    reads: tuple[Hashable, ...]
    writes: tuple[Hashable, ...]
    heavy: bool
    weights: int = 0
    """How many values its constants hold."""
    lowest: float = 0
    """The least value that it is known to read or write."""
    origin: str = ""
    """The name of the user's node, where the format knows the layer by another."""

    @property
    def title(self) -> str:
        return self.origin or self.name

    def __str__(self) -> str:
        return f"{self.title} ({self.op})"


def choices(layers: Sequence[Layer]) -> Iterator[tuple[str, list[Layer]]]:
    """What to leave in float, with the words for it.

    1. Nothing.
    2. The ends: what no heavy layer precedes, and what none follows. There a detector joins boxes
       and scores, which one scale cannot serve.
    3. All but the heavy layers. This spares a transformer's residual stream.
    """
    yield "", []
    after = set(layers) - set(front(layers))
    before = _reached(layers, _heavy(layers), backwards=True)
    ends = [layer for layer in layers if layer not in after or layer not in before]
    light = [layer for layer in layers if not layer.heavy]
    if after and ends:
        yield "the two ends of the graph were left in float", ends
    if after and light != ends:
        yield "only convolutions and matrix products were quantized", light


def front(layers: Sequence[Layer]) -> list[Layer]:
    """The layers that no heavy one precedes, such as preprocessing."""
    after = _reached(layers, _heavy(layers))
    return [layer for layer in layers if layer not in after]


def masking(layers: Sequence[Layer]) -> list[Layer]:
    """The layers that make an attention mask, up to its softmax. No scale holds both it and the logits."""
    softmaxes = {layer for layer in layers if "softmax" in layer.op.lower()}
    light = [layer for layer in layers if not layer.heavy]
    masked = _reached(light, {layer for layer in light if layer.lowest <= MASK})
    leading = _reached(light, softmaxes & masked, backwards=True) & masked.union(front(layers))
    return [layer for layer in light if layer in leading]


def decoding(layers: Sequence[Layer]) -> list[Layer]:
    """The layers at the end that weigh positions by a softmax, as a YOLO does for a box's sides.

    They cost nearly nothing in float. In INT8 they move boxes by pixels, which no ratio of noise shows.
    """
    learned = {layer for layer in layers if layer.heavy and layer.weights > BINS}
    before = _reached(layers, learned, backwards=True)
    tail = [layer for layer in layers if layer not in before]
    decoded = _reached(tail, {layer for layer in tail if "softmax" in layer.op.lower()})
    is_weighed = learned and any(layer.heavy and layer.weights for layer in decoded)
    return [layer for layer in tail if layer in decoded and is_weighed]


def blocks(layers: Iterable[Layer]) -> list[list[Layer]]:
    """Each heavy layer with the light ones after it, such as its activation."""
    found: list[list[Layer]] = [[]]
    for layer in layers:
        if layer.heavy and any(each.heavy for each in found[-1]):
            found.append([])
        found[-1].append(layer)
    return found


def _heavy(layers: Sequence[Layer]) -> set[Layer]:
    return {layer for layer in layers if layer.heavy}


def _reached(layers: Sequence[Layer], starts: set[Layer], backwards: bool = False) -> set[Layer]:
    """`starts`, and the layers that they lead to."""
    reached = set()
    tensors: set[Hashable] = set()
    for layer in layers[::-1] if backwards else layers:
        sources, sinks = (layer.writes, layer.reads) if backwards else (layer.reads, layer.writes)
        if layer in starts or not tensors.isdisjoint(sources):
            reached.add(layer)
            tensors.update(sinks)
    return reached
