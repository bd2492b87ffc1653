"""Low-contrast and flat inputs. Only where a variance is small does a norm's epsilon show."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

from modelbuild.api.lazy import np, onnx
from modelbuild.check.verify.samples import Sample
from modelbuild.graph import files, walk
from modelbuild.graph.run import RunError, Session

CONTRASTS = {"a low-contrast input": 0.01, "a flat input": 0.0}
"""Of bytes, a hundredth leaves about three levels."""
_CHOICES = {"ArgMax", "ArgMin", "Hardmax", "TopK", "NonMaxSuppression", "NonZero", "Sign", "Equal"}
_CHOICES |= {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Floor", "Ceil", "Round", "QuantizeLinear"}


def samples(folder: Path, sample: Sample) -> Iterator[tuple[str, Sample]]:
    """`sample` with its floats and bytes drawn towards their mean, and what the model makes of that.

    Outputs that follow a choice, such as an ArgMax, are left out: on these inputs, all is a tie.
    """
    images = [
        name for name, x in sample.inputs.items() if x.size > 1 and (x.dtype.kind == "f" or x.dtype == "u1")
    ]
    smooth = sample.outputs.keys() - _after_choices(files.load_outline(folder / files.MODEL), images)
    if not smooth or not images:
        return
    with contextlib.suppress(RunError):
        session = Session(folder)
        for description, contrast in CONTRASTS.items():
            inputs = {**sample.inputs, **{name: _faded(sample.inputs[name], contrast) for name in images}}
            outputs = session(inputs)
            yield (
                description,
                Sample(inputs, {name: outputs[name] for name in sample.outputs if name in smooth}),
            )


def _faded(values: np.ndarray, contrast: float) -> np.ndarray:
    mean = float(values.mean(dtype=np.float64))
    # A level of few bits is summed exactly. Otherwise a norm would magnify the reference's own rounding.
    fraction, exponent = math.frexp(mean)
    level = math.ldexp(round(fraction * 8) / 8, exponent) if math.isfinite(mean) else 0.0
    faded = level + (values - mean) * contrast
    return (faded if values.dtype.kind == "f" else np.rint(faded).clip(0, 255)).astype(values.dtype)


def _after_choices(model: onnx.ModelProto, inputs: list[str]) -> set[str]:
    """The tensors that depend on a choice among values that come from `inputs`."""
    faded, chosen = set(inputs), set[str]()
    for node in model.graph.node:
        if node.op_type not in ("Shape", "Size") and not faded.isdisjoint(reads := walk.reads(node)):
            faded.update(node.output)
            if node.op_type in _CHOICES or not chosen.isdisjoint(reads):
                chosen.update(node.output)
    return chosen
