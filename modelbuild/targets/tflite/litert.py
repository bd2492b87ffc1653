"""Running a .tflite file with LiteRT."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from modelbuild.api.errors import require
from modelbuild.api.lazy import np
from modelbuild.api.port import Port
from modelbuild.check.verify.samples import Tensors
from modelbuild.graph import files
from modelbuild.graph.run import RunError


def read(path: Path) -> bytes:
    """The bytes of the file, if it is a .tflite and LiteRT is there to run it."""
    require("ai_edge_litert", "tflite")
    content = path.read_bytes()
    if content[4:8] != b"TFL3":
        raise files.not_a_model(path, "a TFLite model")
    return content


class Interpreter:
    """Runs a .tflite file, or its bytes. Inputs are given, and outputs returned, in the file's own types.

    With `keep_all`, no tensor's memory is reused and no delegate takes over, so that `tensor` can read
    any of `details` after a run.
    """

    def __init__(self, model: Path | bytes, keep_all: bool = False) -> None:
        content = read(model) if isinstance(model, Path) else model
        from ai_edge_litert import interpreter

        resolvers = interpreter.OpResolverType
        try:
            self._interpreter = interpreter.Interpreter(
                model_content=content,
                experimental_preserve_all_tensors=keep_all,
                experimental_op_resolver_type=(
                    resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES if keep_all else resolvers.AUTO
                ),
            )
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise RunError(f"LiteRT cannot load the model: {_cause(error)}") from None
        self.inputs = list(map(_port, self._interpreter.get_input_details()))
        self.outputs = list(map(_port, self._interpreter.get_output_details()))

    def __call__(self, inputs: Tensors) -> dict[str, np.ndarray]:
        interpreter = self._interpreter
        try:
            fed = [(detail, np.asarray(inputs[detail["name"]])) for detail in interpreter.get_input_details()]
            if resized := [(detail, value) for detail, value in fed if tuple(detail["shape"]) != value.shape]:
                for detail, value in resized:
                    interpreter.resize_tensor_input(detail["index"], value.shape, strict=True)
                interpreter.allocate_tensors()
            for detail, value in fed:
                interpreter.set_tensor(detail["index"], value)
            interpreter.reset_all_variables()
            interpreter.invoke()
            return {detail["name"]: self.tensor(detail) for detail in interpreter.get_output_details()}
        except (ValueError, RuntimeError) as error:
            raise RunError(f"LiteRT cannot run the model: {_cause(error)}") from None

    def details(self) -> list[dict[str, Any]]:
        """LiteRT's record of each tensor: name, index, shape, dtype, quantization_parameters."""
        return self._interpreter.get_tensor_details()

    def port_details(self) -> list[dict[str, Any]]:
        return [*self._interpreter.get_output_details(), *self._interpreter.get_input_details()]

    def tensor(self, detail: dict[str, Any]) -> np.ndarray:
        return self._interpreter.get_tensor(detail["index"])


def _port(detail: dict[str, Any]) -> Port:
    shape: list[int | str | None] = [int(dim) if dim >= 0 else None for dim in detail["shape_signature"]]
    return Port(detail["name"], np.dtype(detail["dtype"]).name, shape)


def _cause(error: Exception) -> str:
    """The message without the places in LiteRT's own source."""
    return " ".join(re.sub(r"\S+\.(cc|h):\d+ ", "", str(error)).split())[:600]
