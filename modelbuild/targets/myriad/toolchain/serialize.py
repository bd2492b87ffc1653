"""Writes an ONNX file as the IR that this release reads it as."""

from typing import Any

from openvino.inference_engine import IECore


def main(request: dict[str, Any]) -> dict[str, Any]:
    IECore().read_network(request["model"]).serialize(request["xml"], request["bin"])
    return {}
