"""An FP16 artifact that fails verification: what to build in its place, and what to tell the user."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.step import Result
from modelbuild.check.verify.compare import Mismatch
from modelbuild.graph import cost, files
from modelbuild.graph.float16 import LARGEST
from modelbuild.graph.model import OnnxModel

ADVICE = (
    "FP16's rounding may be the cause. Judge it on real inputs with `verify.samples`, since noise can "
    "exaggerate the error, or take `precision: fp32` where the target has it. To accept the error, give the "
    "target a `tolerance`. A large one may be the compiler's fault, which `modelbuild reduce` can find."
)
SHARE = "fp32_share"
"""The option of a step that can leave in FP32 the first layers of its input `model`: at most this share of
the multiply-adds."""
SHARES: tuple[float, ...] = (1 / 8, 1 / 4, 1 / 2)
PRECISE = "precise_functions"
"""The option of such a step that can first give up its target's fast and coarse activation functions."""


def option(precision: str) -> dict[str, float]:
    """For such a step."""
    return {SHARE: 0} if precision == "fp16" else {}


def with_fewest_in_fp32(attempt: Callable[[float], Result], graph: Path) -> Result:
    """The first `attempt(share)` that verifies. All that follows a layer magnifies its rounding, so it is
    the first layers that are spared. If no share helps, the failure is that of plain FP16."""
    try:
        return attempt(0)
    except Mismatch as mismatch:
        outline = files.load_outline(graph / files.MODEL)
        shares = {len(cost.first_nodes(outline, share)): share for share in reversed(SHARES)}
        for share in sorted(share for count, share in shares.items() if count):
            with contextlib.suppress(BuildError):
                result = attempt(share)
                warning = (
                    f"the first layers, with up to {share:.0%} of the multiply-adds, stay in FP32. Wholly in "
                    f"FP16, {str(mismatch).splitlines()[0]} To accept that, give the target a `tolerance`."
                )
                return replace(
                    result, warnings=[warning, *result.warnings], facts=result.facts | {SHARE: share}
                )
        raise


@contextlib.contextmanager
def advice(precision: str, graph: Path | None = None) -> Iterator[None]:
    """With `graph`, which takes the mismatch's sample, an overflow in it is named."""
    try:
        yield
    except Mismatch as mismatch:
        if precision == "fp16":
            mismatch.args = (f"{mismatch}\n{(graph and _overflow(graph, mismatch)) or ADVICE}",)
        raise


def _overflow(graph: Path, mismatch: Mismatch) -> str | None:
    for tensor in OnnxModel(graph).trace(mismatch.sample.inputs).activations:
        if tensor.data.dtype.kind == "f" and LARGEST < (most := np.abs(tensor.data).max(initial=0)) < np.inf:
            return (
                f'The tensor "{tensor.name}" reaches {most:.3g}, and FP16 ends at {LARGEST:g}. Scale it down.'
            )
    return None
