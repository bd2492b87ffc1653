"""Parses an ONNX file and builds its engine."""

import re
from pathlib import Path

import tensorrt_rtx_libs  # noqa: F401  (loads the libraries that the bindings need)

# isort: split
import tensorrt_rtx_bindings as trt

MEMORY = {"activation_memory": "Total Activation Memory", "weights_memory": "Total Weights Memory"}


class _Log(trt.ILogger):
    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.lines: list = []
        self.errors: list = []

    def log(self, severity: int, message: str) -> None:
        if int(severity) <= int(trt.ILogger.INFO):
            print(message)
            self.lines.append(message)
        # With no GPU it also complains of the driver, which is never the cause.
        if int(severity) <= int(trt.ILogger.ERROR) and "CUDA driver" not in message:
            self.errors.append(message)


def main(request: dict) -> dict:
    log = _Log()
    builder = trt.Builder(log)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, log)
    if not parser.parse_from_file(request["model"]):
        error = parser.get_error(0)
        cause = " ".join(re.sub(r"^Assertion failed: .*?: ", "", error.desc()).split())
        cause = "it lacks that operator." if cause == "false" or "Plugin not found" in cause else cause
        return {"refused": {"name": error.node_name(), "op": error.node_operator(), "cause": cause}}
    engine = builder.build_serialized_network(network, builder.create_builder_config())
    if engine is None:
        raise RuntimeError(next(iter(log.errors), "it gives no reason"))
    Path(request["output"]).write_bytes(engine)
    found = {key: re.search(rf"{words}: (\d+)", "\n".join(log.lines)) for key, words in MEMORY.items()}
    return {"cost": {key: int(match[1]) for key, match in found.items() if match}}
