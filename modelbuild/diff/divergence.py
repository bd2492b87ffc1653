"""Which of the tensors that do not agree is the first that really diverges.

Most are harmless: a model that keeps a convolution apart from its bias has a tensor that a fused
model never computes. A tensor counts if

1. its disagreement reaches an output, or fades only slowly; or
2. its weights are not those of its counterpart, and no folded scale explains that. This finds a change
   that quantization noise or a residual branch would hide.
"""

from collections.abc import Iterator

from modelbuild.diff.align import JUMP, Alignment
from modelbuild.diff.measure import Match
from modelbuild.diff.trace import MOVES, SCALINGS, Tensor

RECOVERY = 30
"""A difference that falls this many times at once was no error, but two ways to one result."""


def first(alignment: Alignment, weights: dict[Tensor, list[Match]]) -> Tensor | None:
    """`weights` holds the matches of B's weights."""
    lost = _lost(alignment)
    for tensor in alignment.b.activations:
        # Padding that a converter put before a layer is lost with that layer, but is not to blame.
        if tensor in lost and (tensor in alignment.nearest or tensor.kind not in MOVES or not tensor.readers):
            return tensor
        if _has_other_weights(tensor, alignment, weights):
            return tensor
    return None


def _lost(alignment: Alignment) -> set[Tensor]:
    lost = set()
    remains: dict[Tensor, float] = {}  # the largest error among the nearest tensors downstream that agree
    for tensor in reversed(alignment.b.activations):
        if tensor in alignment.agreeing:
            remains[tensor] = alignment.nearest[tensor].error
            continue
        remains[tensor] = max((remains[reader] for reader in tensor.readers), default=0.0)
        fades = tensor in alignment.found and alignment.nearest[tensor].error < RECOVERY * remains[tensor]
        if fades or tensor in alignment.b.outputs or not lost.isdisjoint(tensor.readers):
            lost.add(tensor)
    return lost


def _has_other_weights(tensor: Tensor, alignment: Alignment, weights: dict[Tensor, list[Match]]) -> bool:
    if not (kernel := tensor.kernel) or tensor not in alignment.nearest:
        return False
    twins = [
        other
        for other, is_direct in alignment.after(tensor)
        if is_direct and other.kernel and other.kernel.data.size == kernel.data.size
    ]
    if not twins or any(map(_is_scaled, [tensor, *twins])):
        return False
    if kernel not in weights:
        return tensor not in alignment.agreeing and not all(map(alignment.is_matched, twins))
    match = min(weights[kernel], key=lambda match: match.error)
    steps = match.steps()
    differs = match.error > JUMP * alignment.precision.noise if steps is None else steps > 1.5
    # Weights that differ while the result does not have had a channel swap or a scale folded in.
    return differs and alignment.nearest[tensor].error > match.error / 3


def _is_scaled(layer: Tensor) -> bool:
    """Whether a constant factor stands next to the layer, which the other model may have folded into it."""
    return any(
        tensor.kind in SCALINGS and len(tensor.sources) < len(tensor.operands)
        for tensor in _neighbours(layer)
    )


def _neighbours(layer: Tensor) -> Iterator[Tensor]:
    yield from (source.root for source in layer.sources)
    for reader in layer.readers:
        yield reader
        yield from reader.readers
