"""What a build asks of the layer comparison. Importing this costs nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modelbuild.lazy import onnx
from modelbuild.verify.samples import Tensors


@contextlib.contextmanager
def first_divergence(reference: Path | onnx.ModelProto, artifact: Path | onnx.ModelProto) -> Iterator[None]:
    """Add the first layer of `artifact` that diverges to a `Mismatch` raised inside.

    Each is an .onnx, .xml or .tflite file, a step's folder or a model, and takes the mismatch's sample.
    """
    yield


def layer_errors(reference: Path, artifact: Path, inputs: Tensors) -> list[dict[str, Any]]:
    """The `name` and relative `error` of each layer of `artifact` that has a counterpart, in graph order."""
    return []
