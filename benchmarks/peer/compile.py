"""The Myriad compiler of the OpenVINO 2021.4 wheel: `compile.py MODEL BLOB SHAVES [KEY=VALUE ...]`.

It writes the blob to its cache, after one line of XML, and then looks for a device.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from openvino.inference_engine import IECore

model, blob, shaves, *settings = sys.argv[1:]
config = {
    "VPU_MYRIAD_PLATFORM": "VPU_MYRIAD_2480",
    "MYRIAD_THROUGHPUT_STREAMS": "1",
    "MYRIAD_NUMBER_OF_SHAVES": shaves,
    "MYRIAD_NUMBER_OF_CMX_SLICES": shaves,
    **dict(setting.split("=") for setting in settings),
}
core = IECore()
network = core.read_network(model)
network.input_info["image"].precision = "U8"
for output in network.outputs.values():
    output.precision = "FP16"
with tempfile.TemporaryDirectory() as cache:
    core.set_config({"CACHE_DIR": cache}, "")
    with contextlib.suppress(RuntimeError):  # there is no device; a failed compile leaves the cache empty
        core.load_network(network, "MYRIAD", config)
    (cached,) = Path(cache).iterdir()
    Path(blob).write_bytes(cached.read_bytes().partition(b"\n")[2])
