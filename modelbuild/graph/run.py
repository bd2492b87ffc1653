"""Running a model with onnxruntime."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np, onnx, ort
from modelbuild.graph import files


class RunError(BuildError):
    """onnxruntime cannot load the model, or cannot run it on these inputs."""


class Session:
    """Runs a model, a model's file or a step's folder.

    The runtime's own optimizations are off: they can change the answer, and hide a wrong graph.
    With `optimized` they are on, as they are for users.
    """

    def __init__(self, model: onnx.ModelProto | Path, optimized: bool = False) -> None:
        options = ort.SessionOptions()
        if not optimized:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        # Other steps run beside this one, and need the cores and the memory.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.disable_prepacking", "1")
        if not isinstance(model, Path) and files.is_large(model):
            self._folder = tempfile.TemporaryDirectory()
            model = files.save(model, Path(self._folder.name))
        source: str | bytes
        if isinstance(model, Path):
            path = model / files.MODEL if model.is_dir() else model
            if (weights := path.with_name(files.WEIGHTS)).is_symlink():
                # onnxruntime refuses a link that leaves the model's folder, as those into the store do.
                self._weights = np.memmap(weights, mode="r")
                options.add_external_initializers_from_files_in_memory(
                    [files.WEIGHTS], [self._weights], [self._weights.size]
                )
            source = str(path)
        else:
            source = model.SerializeToString()
        try:
            self._session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            how = " with its default options" if optimized else ""
            raise RunError(f"onnxruntime cannot load the model{how}: {_cause(error)}") from None

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        try:
            values = self._session.run(None, dict(inputs))
        except Exception as error:
            raise RunError(f"onnxruntime cannot run the model: {_cause(error)}") from None
        return {output.name: value for output, value in zip(self._session.get_outputs(), values, strict=True)}


def _cause(error: Exception) -> str:
    """The message without the status code, file paths and C++ signatures."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:)?", "", str(error))
    text = re.sub(r"/\S+\.(cc|h):\d+ .*?\)( const)?( \[with .*?\])? ", "", text)
    return " ".join(text.split())[:600]
