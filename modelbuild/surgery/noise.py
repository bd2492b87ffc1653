"""Telling a changed result from a model's own rounding noise.

A detector answers random input with scores near 1e-7, of which hardly a digit is significant. Any
reordering of its sums changes them by a large share, and so does the last bit of the input.
"""

from __future__ import annotations

from modelbuild.lazy import np
from modelbuild.verify import compare
from modelbuild.verify.samples import Runner, Sample, Tensors

MARGIN = 8
"""How many times the effect of the input's last bit is still noise: a step rounds anew in every layer."""


def set_aside(
    expected: list[Sample], actual: list[Sample], run: Runner, tolerance: float
) -> tuple[list[Sample], list[str]]:
    """`expected` without the outputs that differ only by noise, and their names. `run` gave `actual`.

    Noise is never more than `tolerance` in absolute terms, however unsteady the model.
    """
    kept, drowned = [], {}
    for want, got in zip(expected, actual, strict=True):
        outputs = dict(want.outputs)
        for name, value in want.outputs.items():
            result = got.outputs[name]
            is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
            if is_float and np.shape(result) == value.shape and compare.error(result, value) > tolerance:
                difference = np.abs(result - value).max()
                if difference <= tolerance and difference <= MARGIN * _noise(run, want.inputs, name, result):
                    del outputs[name]
                    drowned[name] = None
        kept.append(Sample(want.inputs, outputs))
    return kept, list(drowned)


def _noise(run: Runner, inputs: Tensors, output: str, value: np.ndarray) -> float:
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
