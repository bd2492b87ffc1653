"""Delta debugging: drop ever smaller runs of nodes, for as long as the failure stays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from modelbuild.api.lazy import onnx
from modelbuild.api.step import Step
from modelbuild.check.reduce import trial
from modelbuild.check.reduce.subgraph import Cutter
from modelbuild.check.verify.compare import Mismatch
from modelbuild.check.verify.samples import Sample

T = TypeVar("T")


@dataclass(frozen=True)
class Reduced:
    model: onnx.ModelProto
    failure: trial.Failure


def reduce(
    steps: Sequence[Step], model: onnx.ModelProto, cases: Sequence[Sample], progress: Callable[[int], None]
) -> Reduced | None:
    """A part of `model` that fails as the whole does, and not without any one node. None if no step fails.

    `steps` read `trial.MODEL` and `trial.SAMPLES`. `progress` is told each new number of nodes.
    """
    first = trial.first_failure(steps, model, cases)
    if first is None:
        return None
    whole = onnx.ModelProto()
    whole.CopyFrom(model)
    best = Reduced(model, first)
    cutter = Cutter(whole, (first.error.sample if isinstance(first.error, Mismatch) else cases[0]).inputs)
    needed = trial.leading_to(first.step, steps)

    def still_fails(nodes: list[onnx.NodeProto]) -> bool:
        nonlocal best
        if (part := cutter.cut(nodes)) is None:
            return False
        failure = trial.first_failure(needed, part[0], [part[1]])
        if failure is None or failure.kind != first.kind:
            return False
        best = Reduced(part[0], failure)
        progress(len(nodes))
        return True

    progress(len(cutter.nodes))
    smallest(cutter.nodes, still_fails)
    return best


def smallest(items: list[T], still_fails: Callable[[list[T]], bool]) -> list[T]:
    """Items of which none can go. One culprit among n takes about 2 log n trials."""
    size = len(items)
    while len(items) > 1:
        size = (min(size, len(items)) + 1) // 2
        before, start = len(items), 0
        while start < len(items):
            rest = items[:start] + items[start + size :]
            if rest and still_fails(rest):
                items = rest
            else:
                start += size
        if size == 1 and len(items) == before:
            break
    return items
