"""How each type of layer is written in ONNX. Importing this registers them all."""

from modelbuild.sources.openvino.rules import (
    detection,
    elementwise,
    indexing,
    layout,
    recurrent,
    reductions,
    resize,
    windows,
)

__all__ = ["detection", "elementwise", "indexing", "layout", "recurrent", "reductions", "resize", "windows"]
