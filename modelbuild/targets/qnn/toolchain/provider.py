"""Opening a model with onnxruntime's QNN provider."""

from __future__ import annotations

import onnxruntime as ort
import onnxruntime_qnn as qnn

NAME = "QNNExecutionProvider"


def session(path: str, soc: int | str | None, entries: dict[str, str]) -> ort.InferenceSession:
    ort.disable_telemetry_events()
    ort.register_execution_provider_library(NAME, qnn.get_library_path())
    options = ort.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    settings = {
        "backend_path": qnn.get_qnn_htp_path(),
        "enable_htp_fp16_precision": "1",
        "offload_graph_io_quantization": "0",
        **({"soc_model": str(soc)} if soc else {}),
    }
    options.add_provider_for_devices(
        [each for each in ort.get_ep_devices() if each.ep_name == NAME], settings
    )
    # Left on, a failure of the provider is printed, and the model runs on the CPU.
    return ort.InferenceSession(path, options, enable_fallback=False)
