"""Walking B from its inputs, and deciding for each tensor whether it agrees with A."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from modelbuild.api.trace import MOVES, Tensor, Trace
from modelbuild.check.diff import measure, search
from modelbuild.check.diff.measure import Match


@dataclass(frozen=True)
class Precision:
    name: str
    noise: float
    """The error that one layer may add by rounding."""
    limit: float
    """The error past which a tensor disagrees, however slowly it got there."""


FP32 = Precision("fp32", 1e-5, 1e-2)
FP16 = Precision("fp16", 1e-3, 0.1)
INT8 = Precision("int8", 1e-2, 0.5)

JUMP = 8
"""A tensor disagrees if its error is this many times what its inputs and its rounding explain.

A sound layer of a trained ResNet-18 multiplies quantization noise by up to 4.
"""
STEPS = 1.5
"""Values that are all within this many quantization steps agree, however small they are."""
CLIPPING = 0.2
"""The error that a real input may owe to values outside a quantized range. Seeded noise may owe any."""
UNRELATED = 0.5
"""Past this error, the counterpart of a tensor is the first of its kind, not the nearest in value."""
REACH = 24
"""How many tensors of A are looked at, past the last that agreed, for a counterpart."""


def precision_of(*traces: Trace) -> Precision:
    """The coarsest that either model uses."""
    tensors = [tensor for trace in traces for tensor in trace.tensors]
    stored = {tensor.data.dtype.name for tensor in tensors if not tensor.varies and tensor.data.ndim > 1}
    if "int8" in stored or any(tensor.grid for tensor in tensors):
        return INT8
    return FP16 if any(tensor.data.dtype.name in ("float16", "bfloat16") for tensor in tensors) else FP32


class Alignment:
    """What each activation of B is in A.

    A tensor is first looked for by value. One that says too little for that (a single score, a
    flat map) or has drifted too far is set against what stands at the same place in A.
    """

    def __init__(self, a: Trace, b: Trace, inputs: list[Match], is_seeded: bool) -> None:
        self.a, self.b = a, b
        self.precision = precision_of(a, b)
        self.found = search.candidates(a.activations, b.activations) | {match.b: [match] for match in inputs}
        """The matches of each tensor that A holds too, at least roughly."""
        self.nearest: dict[Tensor, Match] = {}
        """The best of those or, failing that, the counterpart by place."""
        self.agreeing: set[Tensor] = set()
        self.anchors: dict[Tensor, list[Tensor]] = {}
        """The nearest tensors upstream that agree."""
        self.held: dict[Tensor, float] = {}
        """The tensors of A that B holds too, with the error of the best match."""
        for match in (match for matches in self.found.values() for match in matches):
            self.held[match.a] = min(match.error, self.held.get(match.a, math.inf))
        self._clipping = math.inf if is_seeded else CLIPPING
        self._partners = {tensor: [match.a for match in matches] for tensor, matches in self.found.items()}
        self._weighted: set[Tensor] = set()
        """The tensors with a convolution or a matrix product between them and their anchors."""
        self._moved: set[Tensor] = set()
        """The tensors that are their anchors, padded or rearranged."""
        for tensor in b.activations:
            self._trace_back(tensor)
            self._judge(tensor)
        self._judge_outputs()

    def pairs(self) -> list[Match]:
        """One to one, in B's order. The inputs are left out: they are equal in any two models."""
        outputs = {*self.a.outputs, *self.b.outputs}

        def is_layer(tensor: Tensor) -> bool:
            return tensor.data.size > 0 and (not tensor.is_input or tensor in outputs)

        choices = [
            [match for match in self.found.get(tensor, ()) if is_layer(match.a)]
            for tensor in filter(is_layer, self.b.activations)
        ]
        return search.one_to_one(self.a.activations, choices)

    def jump(self, match: Match) -> float:
        """How many times its error is what the tensor's inputs and its own rounding explain."""
        earlier = [match for anchor in self.anchors[match.b] for match in self.found[anchor]]
        inherited = [anchor.error for anchor in earlier]
        if match.b not in self._weighted:
            # A Relu or a difference can shrink the signal, and leave the error as it was.
            inherited += [anchor.error * anchor.size / match.size for anchor in earlier]
        steps = [float(abs(tensor.grid.scale).mean()) for tensor in (match.a, match.b) if tensor.grid]
        rounding = math.hypot(*steps) / math.sqrt(12) / match.size
        return match.error / math.hypot(max(inherited, default=0), self.precision.noise, rounding)

    def is_direct(self, tensor: Tensor) -> bool:
        """Whether the operator reads only tensors that agree, at most moved about."""
        return all(source in self.agreeing or source in self._moved for source in tensor.sources)

    def following(self, tensor: Tensor) -> Iterator[tuple[Tensor, bool]]:
        """A's tensors within one layer of the anchors' partners, and whether each reads one directly."""
        partners = dict.fromkeys(other for anchor in self.anchors[tensor] for other in self._partners[anchor])
        if tensor.kind in MOVES:
            yield from ((partner, True) for partner in partners)
        queue = [(partner, True, False) for partner in partners]
        seen: set[Tensor] = set()
        for current, is_partner, is_past_kernel in queue:
            for reader in current.readers:
                if reader not in seen and len(seen) < REACH and not (is_past_kernel and reader.kernel):
                    seen.add(reader)
                    queue.append(
                        (reader, is_partner and reader.kind in MOVES, is_past_kernel or bool(reader.kernel))
                    )
                    yield reader, is_partner

    def _trace_back(self, tensor: Tensor) -> None:
        unsettled = [source for source in tensor.sources if source not in self.agreeing]
        anchors = [source for source in tensor.sources if source in self.agreeing]
        anchors += [anchor for source in unsettled for anchor in self.anchors[source]]
        self.anchors[tensor] = list(dict.fromkeys(anchors))
        if tensor.kernel or not self._weighted.isdisjoint(unsettled):
            self._weighted.add(tensor)
        if tensor.kind in MOVES and self.is_direct(tensor):
            self._moved.add(tensor)

    def _judge(self, tensor: Tensor) -> None:
        matches = self.found.get(tensor) or self._by_place(tensor)
        if not matches:
            return
        match = self.nearest[tensor] = min(matches, key=lambda match: match.error)
        if tensor in self.found:
            if not tensor.sources or self._agrees(match):
                self.agreeing.add(tensor)
            return
        is_outdone = match.error > 2 * self.held.get(match.a, math.inf) + search.EXACT
        if (tensor.kind in MOVES or not is_outdone) and self._agrees(match):
            self.agreeing.add(tensor)
            self.found[tensor] = search.ties(matches)
            self.held.setdefault(match.a, match.error)
            # With few values the best may be so by chance, so the next tensor is sought after any that fits.
            self._partners[tensor] = [
                other.a for other in matches if other is match or self.jump(other) <= JUMP
            ]
        elif match.error > UNRELATED:
            self.nearest[tensor] = min(
                matches, key=lambda other: (other.a in self.held, bool(other.a.kernel) != bool(tensor.kernel))
            )

    def _by_place(self, tensor: Tensor) -> list[Match]:
        """Against the tensors of its size that follow in A. One of the two must be a single operator."""
        if not tensor.data.size and tensor not in self.b.outputs:
            return []
        return [
            measure.best(other, tensor)
            for other, other_is_direct in self.following(tensor)
            if other.data.size == tensor.data.size and (other_is_direct or self.is_direct(tensor))
        ]

    def _agrees(self, match: Match) -> bool:
        if match.error <= self.precision.limit:
            jump = self.jump(match)
            if jump <= JUMP or jump * (1 - min(match.clipped(), self._clipping) / match.error) <= JUMP:
                return True
        steps = match.steps()
        return steps is not None and steps <= STEPS

    def _judge_outputs(self) -> None:
        """An output that is only an inner tensor of A disagrees, if B lacks A's output of that size."""
        ends = {output.root for output in self.a.outputs}
        held = {tensor.root for tensor in self.held}
        missing = [output for output in self.a.outputs if output.root not in held]
        for output in self.b.outputs:
            if output not in self.agreeing or any(other.root in ends for other in self._partners[output]):
                continue
            matches = [
                measure.best(other, output) for other in missing if other.data.size == output.data.size
            ]
            if matches and not any(map(self._agrees, matches)):
                self.agreeing.remove(output)
                self.nearest[output] = matches[0]
