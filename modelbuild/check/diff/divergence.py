"""Which of the tensors that do not agree is the first that really diverges.

Most are harmless: a model that keeps a convolution apart from its bias has a tensor that a fused
model never computes. A tensor counts if

1. its disagreement reaches an output, or fades only slowly; or
2. its weights are not those of its counterpart, and no folded scale explains that. This finds a change
   that quantization noise or a residual branch would hide.
"""

from modelbuild.api.trace import MOVES, SCALINGS, Tensor
from modelbuild.check.diff.align import STEPS, Alignment
from modelbuild.check.diff.measure import Match

RECOVERY = 30
"""A difference that falls this many times at once was no error, but two ways to one result."""


def first(alignment: Alignment, weights: dict[Tensor, list[Match]]) -> Tensor | None:
    """`weights` holds the matches of B's weights."""
    lost = _lost(alignment)
    for tensor in alignment.b.activations:
        # Padding that a converter put before a layer is lost with that layer, but is not to blame.
        computes = tensor.kind not in MOVES and tensor.data.size > 0 and not _is_tile(tensor, alignment)
        if tensor in lost and (computes or tensor in alignment.nearest or not tensor.readers):
            return tensor
        if _has_other_weights(tensor, alignment, weights):
            return tensor
    return None


def _is_tile(tensor: Tensor, alignment: Alignment) -> bool:
    """Whether it is a tile or a partial sum of a layer that a compiler has cut up, and that A holds whole."""
    return any(
        reader in alignment.nearest if reader.kind == "join" else _is_tile(reader, alignment)
        for reader in tensor.readers
        if reader.kind in ("join", "sum", *MOVES)
    )


def _lost(alignment: Alignment) -> set[Tensor]:
    lost: set[Tensor] = set()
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
    twins = {
        other: is_direct
        for other, is_direct in alignment.following(tensor)
        if other.kernel and other.kernel.data.size == kernel.data.size
    }
    if kernel not in weights:
        return not (_recovers(tensor, alignment) or all(twin in alignment.held for twin in twins))
    if not alignment.is_direct(tensor) or any(map(_is_scaled, [tensor, *twins])):
        return False
    match = min(weights[kernel], key=lambda match: match.error)
    steps = match.steps()
    differs = match.error > alignment.precision.noise if steps is None else steps > STEPS
    return differs and any(is_direct and twin.kernel is match.a for twin, is_direct in twins.items())


def _recovers(layer: Tensor, alignment: Alignment) -> bool:
    """Whether the layer agrees once its bias and activation are applied, before another branch joins it."""
    chain = [layer]
    for tensor in chain:
        if tensor in alignment.agreeing:
            return True
        for reader in tensor.readers:
            if (
                not reader.kernel
                and reader not in chain
                and all(source in chain for source in reader.sources)
            ):
                chain.append(reader)
    return False


def _is_scaled(layer: Tensor) -> bool:
    """Whether a constant factor follows the layer, which the other model may have folded into it."""
    later = [*layer.readers, *(tensor for reader in layer.readers for tensor in reader.readers)]
    factors = (operand for tensor in later if tensor.kind in SCALINGS for operand in tensor.operands)
    return any(not factor.varies and (factor.data != 1).any() for factor in factors)
