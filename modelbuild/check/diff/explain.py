"""What a build asks of the layer comparison. Nothing heavy is imported until a comparison runs."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from modelbuild.api.lazy import onnx
from modelbuild.api.model import Model
from modelbuild.check.diff.verdict import verdict
from modelbuild.check.verify.compare import Mismatch
from modelbuild.check.verify.samples import Tensors
from modelbuild.graph.model import OnnxModel

Subject: TypeAlias = "Model | Path | onnx.ModelProto"
"""A model of any format, or ONNX as a file, a step's folder or a message."""


@contextlib.contextmanager
def first_divergence(reference: Subject, artifact: Subject) -> Iterator[None]:
    """Add the first layer of `artifact` that diverges to a `Mismatch` raised inside.

    Both take the mismatch's sample. If the comparison itself fails, the mismatch stands as it is,
    and the failure goes to the step's log.
    """
    try:
        yield
    except Mismatch as mismatch:
        try:
            mismatch.args = (f"{mismatch}\n{verdict(_compare(reference, artifact, mismatch.sample.inputs))}",)
        except Exception:
            traceback.print_exc()
        raise


def layer_errors(reference: Subject, artifact: Subject, inputs: Tensors) -> list[dict[str, Any]]:
    """The `name` and relative `error` of each layer of `artifact` that has a counterpart, in graph order.

    A layer goes by its name in `reference`, which the user knows.
    """
    return [
        {"name": pair["a"], "error": pair["error"]} for pair in _compare(reference, artifact, inputs)["pairs"]
    ]


def _compare(reference: Subject, artifact: Subject, inputs: Tensors) -> dict[str, Any]:
    from modelbuild.check.diff import comparison

    a, b = (each if isinstance(each, Model) else OnnxModel(each) for each in (reference, artifact))
    return comparison.compare(a, b, inputs)
