"""The heavy libraries, imported on first use.

A step's options and its work share one file, and validating a recipe imports that file. Such files
take numpy and onnx from here, and do not touch them at module level. Rarer libraries (torch,
openvino) are imported inside the function that needs them.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["gs", "np", "onnx", "ort"]


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(importlib.import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


if TYPE_CHECKING:
    import numpy as np
    import onnx
    import onnx_graphsurgeon as gs
    import onnxruntime as ort
else:
    np = _Module("numpy")
    onnx = _Module("onnx")
    gs = _Module("onnx_graphsurgeon")
    ort = _Module("onnxruntime")
