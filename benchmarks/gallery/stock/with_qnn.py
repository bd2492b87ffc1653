"""onnxruntime's QNN provider, in FP16 for the SM8550. It may leave nodes on the CPU, as ours may."""

import signal

import onnxruntime as ort
import onnxruntime_qnn as qnn

NAME = "QNNExecutionProvider"


def _session(path, entries):
    options = ort.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    settings = {"backend_path": qnn.get_qnn_htp_path(), "soc_model": "43", "enable_htp_fp16_precision": "1"}
    options.add_provider_for_devices(
        [each for each in ort.get_ep_devices() if each.ep_name == NAME], settings
    )
    return ort.InferenceSession(path, options, enable_fallback=False)


def load(request):
    signal.alarm(900)
    ort.disable_telemetry_events()
    ort.register_execution_provider_library(NAME, qnn.get_library_path())
    _session(request["model"], {"ep.context_enable": "1", "ep.context_file_path": "./net.onnx"})
    compiled = _session("./net.onnx", {})
    return lambda inputs: dict(zip(request["outputs"], compiled.run(request["outputs"], inputs), strict=True))
