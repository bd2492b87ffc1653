"""Tracing a frozen TensorFlow graph, in the `tensorflow` toolchain."""

import functools
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Job
from modelbuild.api.trace import INPUT, Grid, Input, Tensor, Trace
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.sources.tensorflow import graphdef


class FrozenGraph:
    """The inputs are the placeholders, and the outputs are what nothing reads."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.inputs = list(map(Input, graphdef.placeholders(graphdef.read_frozen(path))))

    def trace(self, values: Iterable[np.ndarray]) -> Trace:
        fed = {entry.port.name: value for entry, value in zip(self.inputs, values, strict=True)}
        tensors = {name: Tensor(name, INPUT, value) for name, value in fed.items()}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            np.savez(folder / "inputs.npz", *fed.values())
            reply = self._run(folder, list(fed))
            with (folder / "values.npy").open("rb") as file:
                for entry in reply["tensors"]:
                    operands = [tensors[name] for name in entry["operands"] if name in tensors]
                    grid = _grid(**entry["quantization"]) if entry["quantization"] else None
                    tensors[entry["name"]] = Tensor(entry["name"], entry["op"], np.load(file), operands, grid)
        return Trace(list(tensors.values()), [tensors[name] for name in reply["outputs"]])

    def _run(self, folder: Path, fed: list[str]) -> dict[str, Any]:
        job = Job({}, {}, folder, folder, progress=functools.partial(print, file=sys.stderr))
        try:
            return invoke(
                "tensorflow", "keep_tensors", {"graph": self._path, "fed": fed, "folder": folder}, job
            )
        except ToolError as error:
            cause = " ".join(str(error).split())[:600]
            raise BuildError(f"TensorFlow cannot run {self._path.name}: {cause}") from None


def _grid(least: float | list[float], most: float | list[float], bits: int, narrow: bool) -> Grid:
    """A FakeQuant moves its range a little, so that zero is one of its levels."""
    low, high = int(narrow), 2**bits - 1
    width = np.subtract(most, least)
    scale = np.where(width > 0, width, 1) / (high - low)
    return Grid(scale, np.clip(np.floor(low - least / scale + 0.5), low, high), low, high)
