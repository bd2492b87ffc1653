"""A frozen TensorFlow graph, run in its toolchain. SavedModels and Keras files are only described."""

from __future__ import annotations

import functools
import sys
import tempfile
from pathlib import Path
from typing import Any

from modelbuild.api.description import Description
from modelbuild.api.errors import BuildError, Unsupported
from modelbuild.api.lazy import np
from modelbuild.api.model import Model, Tensors
from modelbuild.api.port import Port
from modelbuild.api.step import Job
from modelbuild.api.trace import INPUT, Grid, Tensor, Trace
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import file_kinds
from modelbuild.graph.files import not_a_model


class TensorflowModel(Model):
    """The inputs are the placeholders, and the outputs are what nothing reads."""

    suffixes = (".pb",)
    runtime = "TensorFlow"
    toolchains = ("tensorflow",)

    def describe(self) -> Description:
        from modelbuild.sources.tensorflow import describe

        return describe.describe(self.path)

    def files(self) -> dict[str, Path]:
        variables = self.path.parent.glob("variables/*") if self._is_saved_model else ()
        return super().files() | {f"variables/{file.name}": file for file in variables}

    def run(self, inputs: Tensors) -> Tensors:
        return {tensor.name: tensor.data for tensor in self.trace(inputs).outputs}

    def trace(self, inputs: Tensors) -> Trace:
        if self._is_saved_model:
            raise Unsupported("a SavedModel cannot be run by itself. Build a recipe from it, and run that.")
        tensors = {name: Tensor(name, INPUT, value) for name, value in inputs.items()}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            np.savez(folder / "inputs.npz", *inputs.values())
            reply = self._run(folder, list(inputs))
            with (folder / "values.npy").open("rb") as file:
                for entry in reply["tensors"]:
                    operands = [tensors[name] for name in entry["operands"] if name in tensors]
                    grid = _grid(**entry["quantization"]) if entry["quantization"] else None
                    tensors[entry["name"]] = Tensor(entry["name"], entry["op"], np.load(file), operands, grid)
        return Trace(list(tensors.values()), [tensors[name] for name in reply["outputs"]])

    @property
    def _is_saved_model(self) -> bool:
        return self.path.name == "saved_model.pb"

    def _run(self, folder: Path, fed: list[str]) -> dict[str, Any]:
        job = Job({}, {}, folder, folder, progress=functools.partial(print, file=sys.stderr))
        try:
            return invoke(
                "tensorflow", "keep_tensors", {"graph": self.path, "fed": fed, "folder": folder}, job
            )
        except ToolError as error:
            cause = " ".join(str(error).split())[:600]
            raise BuildError(f"TensorFlow cannot run {self.path.name}: {cause}") from None


class KerasModel(Model):
    suffixes = (".keras", ".h5", ".hdf5")
    toolchains = ("tensorflow",)

    def describe(self) -> Description:
        if file_kinds.identify(self.path) != file_kinds.KERAS:
            raise not_a_model(self.path, file_kinds.KERAS.name)
        with tempfile.TemporaryDirectory() as name:
            job = Job({}, {}, Path(name), Path(name), progress=functools.partial(print, file=sys.stderr))
            reply = invoke("tensorflow", "keras_ports", {"model": self.path}, job)
        if "refused" in reply:
            raise BuildError(f"{self.path.name} {reply['refused']}")
        inputs, outputs = ([Port(*port) for port in reply[side]] for side in ("inputs", "outputs"))
        return Description("keras", inputs, outputs, parameters=reply["parameters"])

    def run(self, inputs: Tensors) -> Tensors:
        raise Unsupported("a Keras file cannot be run by itself. Build a recipe from it, and run that.")


def _grid(least: float | list[float], most: float | list[float], bits: int, narrow: bool) -> Grid:
    """A FakeQuant moves its range a little, so that zero is one of its levels."""
    low, high = int(narrow), 2**bits - 1
    width = np.subtract(most, least)
    scale = np.where(width > 0, width, 1) / (high - low)
    return Grid(scale, np.clip(np.floor(low - least / scale + 0.5), low, high), low, high)
