"""Walking B from its inputs, and deciding for each tensor whether it agrees with A."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from modelbuild.diff import measure, search
from modelbuild.diff.measure import Match
from modelbuild.diff.trace import MOVES, Tensor, Trace


@dataclass(frozen=True)
class Precision:
    name: str
    noise: float
    """The error that one layer may add by rounding."""
    limit: float
    """The error past which a tensor disagrees, however slowly it got there."""


FP32 = Precision("fp32", 2e-5, 1e-2)
FP16 = Precision("fp16", 1e-3, 5e-2)
INT8 = Precision("int8", 1e-2, 0.5)

JUMP = 5
"""A tensor disagrees if its error is this many times what its inputs and its rounding explain."""
REACH = 24
"""How many tensors of A are looked at, past the last that agreed, for a counterpart."""


def precision_of(*traces: Trace) -> Precision:
    """The coarsest that either model uses."""
    tensors = [tensor for trace in traces for tensor in trace.tensors]
    if any(
        tensor.grid or (not tensor.varies and tensor.data.dtype.name == "int8" and tensor.data.ndim > 1)
        for tensor in tensors
    ):
        return INT8
    return FP16 if any(tensor.data.dtype.name in ("float16", "bfloat16") for tensor in tensors) else FP32


class Alignment:
    """What each activation of B is in A.

    A tensor is first looked for by value. One that says too little for that (a single score, a
    flat map) or has drifted too far is set against what stands at the same place in A.
    """

    def __init__(self, a: Trace, b: Trace, inputs: list[Match], forgive_clipping: bool) -> None:
        self.a, self.b = a, b
        self.precision = precision_of(a, b)
        self.found = search.candidates(a.activations, b.activations) | {match.b: [match] for match in inputs}
        """The matches of each tensor that A holds too, at least roughly."""
        self.nearest: dict[Tensor, Match] = {}
        """The best of those or, failing that, the counterpart by place."""
        self.agreeing: set[Tensor] = set()
        self.anchors: dict[Tensor, list[Tensor]] = {}
        """The nearest tensors upstream that agree."""
        self._forgive_clipping = forgive_clipping
        self._weighted: set[Tensor] = set()
        """The tensors with a convolution or a matrix product between them and their anchors."""
        self._least: dict[Tensor, float] = {}
        """For each tensor of A, the error of its best match."""
        for match in (match for matches in self.found.values() for match in matches):
            self._least[match.a] = min(match.error, self._least.get(match.a, math.inf))
        for tensor in b.activations:
            self._judge(tensor)
        self._judge_outputs()

    def pairs(self) -> list[Match]:
        """One to one, in B's order. The inputs are left out: they are equal in any two models."""
        choices = [
            [match for match in self.found.get(tensor, ()) if not match.a.is_input]
            for tensor in self.b.activations
            if not tensor.is_input and tensor.data.size
        ]
        return search.one_to_one(self.a.activations, choices)

    def jump(self, match: Match) -> float:
        """How many times its error is what the tensor's inputs and its own rounding explain."""
        anchors = [self.nearest[anchor] for anchor in self.anchors[match.b]]
        inherited = [anchor.error for anchor in anchors]
        if match.b not in self._weighted:
            # A Relu or a difference can shrink the signal, and leave the error as it was.
            inherited += [anchor.error * anchor.size / match.size for anchor in anchors]
        steps = [float(abs(tensor.grid.scale).mean()) for tensor in (match.a, match.b) if tensor.grid]
        rounding = math.hypot(*steps) / math.sqrt(12) / match.size
        return match.error / math.hypot(max(inherited, default=0), self.precision.noise, rounding)

    def after(self, tensor: Tensor) -> Iterator[tuple[Tensor, bool]]:
        """A's tensors from the partners of the anchors on, and whether each reads a partner directly."""
        partners = {match.a: True for anchor in self.anchors[tensor] for match in self.found[anchor]}
        queue = list(partners.items())
        seen = set(partners)
        for current, is_partner in queue:
            for reader in current.readers:
                if reader not in seen and len(queue) < REACH + len(partners):
                    seen.add(reader)
                    queue.append((reader, is_partner and reader.kind in MOVES))
                    yield reader, is_partner
        if tensor.kind in MOVES:
            yield from partners.items()

    def is_matched(self, tensor: Tensor) -> bool:
        """Whether B holds this tensor of A."""
        return tensor in self._least

    def _judge(self, tensor: Tensor) -> None:
        upstream = (
            [source] if source in self.agreeing else self.anchors[source] for source in tensor.sources
        )
        self.anchors[tensor] = list(dict.fromkeys(anchor for anchors in upstream for anchor in anchors))
        if tensor.kernel or any(
            source in self._weighted and source not in self.agreeing for source in tensor.sources
        ):
            self._weighted.add(tensor)
        matches = self.found.get(tensor) or self._by_place(tensor)
        if not matches:
            return
        match = self.nearest[tensor] = min(matches, key=lambda match: match.error)
        outdone = match.error > 2 * self._least.get(match.a, math.inf) + search.EXACT
        if outdone and tensor not in self.found and tensor.kind not in MOVES:
            return
        if not tensor.sources or self._agrees(match):
            self.agreeing.add(tensor)
            self.found.setdefault(tensor, search.ties(matches))
            self._least.setdefault(match.a, match.error)

    def _by_place(self, tensor: Tensor) -> list[Match]:
        """Against the tensors of its size that follow in A. One of the two must be a single operator."""
        if not tensor.data.size and tensor not in self.b.outputs:
            return []
        is_direct = all(source in self.agreeing for source in tensor.sources)
        return [
            measure.best(other, tensor)
            for other, other_is_direct in self.after(tensor)
            if other.data.size == tensor.data.size and (is_direct or other_is_direct)
        ]

    def _agrees(self, match: Match) -> bool:
        jump = self.jump(match)
        if jump <= JUMP and match.error <= self.precision.limit:
            return True
        if self._forgive_clipping and match.error <= self.precision.limit:
            jump *= 1 - match.clipped() / match.error
        steps = match.steps()
        return (jump <= JUMP and match.error <= self.precision.limit) or (steps is not None and steps <= 1.5)

    def _judge_outputs(self) -> None:
        """An output that is only an inner tensor of A disagrees, if B lacks A's output of that size."""
        outputs = {output.root for output in self.a.outputs}
        held = {tensor.root for tensor in self._least}
        missing = [output for output in self.a.outputs if output.root not in held]
        for output in filter(self.agreeing.__contains__, self.b.outputs):
            if not any(match.a.root in outputs for match in self.found[output]):
                for match in (
                    measure.best(other, output) for other in missing if other.data.size == output.data.size
                ):
                    if not self._agrees(match):
                        self.agreeing.discard(output)
                        self.nearest[output] = match
