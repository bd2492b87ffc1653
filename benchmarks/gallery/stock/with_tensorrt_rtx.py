"""TensorRT for RTX on the float32 file. Nothing can run the engine here."""

import signal

import tensorrt_rtx_libs  # noqa: F401  (loads the libraries that the bindings need)

# isort: split
import tensorrt_rtx_bindings as trt


def load(request):
    signal.alarm(900)
    log = trt.Logger()
    builder = trt.Builder(log)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, log)
    if not parser.parse_from_file(request["model"]):
        raise RuntimeError(parser.get_error(0).desc())
    if builder.build_serialized_network(network, builder.create_builder_config()) is None:
        raise RuntimeError("it builds no engine")
    return lambda inputs: {}
