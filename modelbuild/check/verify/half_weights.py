"""What to tell a user whose artifact with FP16 weights fails verification."""

import contextlib
from collections.abc import Iterator

from modelbuild.check.verify.compare import Mismatch

ADVICE = (
    "If `precision: fp32` builds, rounding the weights to FP16 is the cause. Keep fp32, or judge fp16 "
    "on real inputs with `verify.samples`: noise can exaggerate the error."
)


@contextlib.contextmanager
def advice(precision: str) -> Iterator[None]:
    try:
        yield
    except Mismatch as mismatch:
        if precision == "fp16":
            mismatch.args = (f"{mismatch}\n{ADVICE}",)
        raise
