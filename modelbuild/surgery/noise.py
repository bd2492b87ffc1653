"""Telling a changed result from a model's own rounding noise.

A detector answers random input with scores near 1e-7, of which hardly a digit is significant. Any
reordering of its sums changes them by a large share, and so does the last bit of the input.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from modelbuild.graph.run import Session
from modelbuild.lazy import np
from modelbuild.surgery.operation import Original
from modelbuild.verify import compare
from modelbuild.verify.samples import Sample, Tensors

MARGIN = 8
"""How many times the effect of the input's last bit is still noise: a step rounds anew in every layer."""


def set_aside(
    expected: list[Sample], actual: list[Sample], original: Original, tolerance: float
) -> tuple[list[Sample], list[str]]:
    """`expected` without the outputs that differ only by noise, and their names."""
    session = functools.cache(lambda: Session(original.folder))
    spare = original.samples()[0].inputs  # for the inputs that the step dropped
    kept, drowned = [], {}
    for want, got in zip(expected, actual, strict=True):
        outputs = dict(want.outputs)
        for name, value in want.outputs.items():
            result = got.outputs[name]
            if (
                not isinstance(value, np.ndarray)
                or value.dtype.kind != "f"
                or np.shape(result) != value.shape
            ):
                continue
            if compare.error(result, value) > tolerance:
                noise = _noise(session(), {**spare, **want.inputs}, name, value)
                if np.abs(result - value).max() <= MARGIN * noise <= tolerance:
                    del outputs[name]
                    drowned[name] = None
        kept.append(Sample(want.inputs, outputs))
    return kept, list(drowned)


def _noise(run: Callable[[Tensors], Tensors], inputs: Tensors, output: str, value: np.ndarray) -> float:
    """How far the output moves when each input is moved to its neighbouring float."""
    moves = [0.0]
    for towards in (-np.inf, np.inf):
        nudged = {
            name: np.asarray(np.nextafter(x, x.dtype.type(towards))) if x.dtype.kind == "f" else x
            for name, x in inputs.items()
        }
        if (result := run(nudged)[output]).shape == value.shape:
            moves.append(float(np.abs(result - value).max()))
    return max(moves)
