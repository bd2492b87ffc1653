"""A .tflite file to ONNX."""

from typing import Any

import conversion


def main(request: dict[str, Any]) -> dict[str, Any]:
    conversion.to_onnx(request["output"], tflite_path=request["model"])
    return {}
