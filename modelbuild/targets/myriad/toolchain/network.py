"""Reading a network, in the one way that both the compiler and the CPU plugin are given it."""

from typing import Any

from openvino.inference_engine import IECore, IENetwork


def read(core: IECore, request: dict[str, Any]) -> IENetwork:
    """`model` is an ONNX file or an IR. Inputs get their `precisions`; `interleaved` ones are NHWC."""
    network = core.read_network(request["model"])
    for name, port in network.input_info.items():
        port.precision = request["precisions"][name]
        if name in request["interleaved"]:
            port.layout = "NHWC"
    for port in network.outputs.values():
        if port.precision in ("FP16", "FP32"):
            port.precision = request["float_outputs"]
    return network
