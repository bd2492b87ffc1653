"""What to tell a user whose FP16 artifact fails verification."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from modelbuild.api.lazy import np
from modelbuild.check.verify.compare import Mismatch
from modelbuild.graph.float16 import LARGEST
from modelbuild.graph.model import OnnxModel

ADVICE = (
    "FP16's rounding may be the cause. Judge it on real inputs with `verify.samples`, since noise can "
    "exaggerate the error, or take `precision: fp32` where the target has it. To accept the error, give the "
    "target a `tolerance`."
)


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
