"""Compiles networks for the Myriad X, with no device.

The wheel has no compiler program. Loading a network onto the plugin compiles it, writes it to the
core's cache as one line of XML and then the blob, and only then fails for want of a device.
"""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import network
from openvino.inference_engine import IECore

NO_DEVICE = "Can not create infer request"
CONFIG = {
    "VPU_MYRIAD_PLATFORM": "VPU_MYRIAD_2480",
    "MYRIAD_THROUGHPUT_STREAMS": "1",
    # Otherwise the inputs' first dimension is taken for a batch, whose items are run one by one.
    "MYRIAD_DETECT_NETWORK_BATCH": "NO",
    # The plugin refuses a negative wait before it opens a device. That skips a 5 s poll and a lock
    # that all processes share, and leaves a camera that is plugged in alone.
    "MYRIAD_DEVICE_CONNECT_TIMEOUT": "-1",
}


def main(request: dict[str, Any]) -> dict[str, Any]:
    """Write the `blob` of each of `builds`. `errors` has, for each, None or why it failed."""
    errors: list[Any] = []
    for build in request["builds"]:
        try:
            _compile(build)
            errors.append(None)
        except (RuntimeError, ValueError) as error:
            errors.append(str(error))
    return {"errors": errors}


def _compile(build: dict[str, Any]) -> None:
    config = CONFIG | {
        "MYRIAD_NUMBER_OF_SHAVES": str(build["shaves"]),
        "MYRIAD_NUMBER_OF_CMX_SLICES": str(build["cmx_slices"]),
        "MYRIAD_ENABLE_HW_ACCELERATION": "YES" if build["hardware_acceleration"] else "NO",
    }
    core = IECore()
    with tempfile.TemporaryDirectory(dir=".") as cache:
        core.set_config({"CACHE_DIR": Path(cache).name}, "")
        try:
            core.load_network(network.read(core, build), "MYRIAD", config)
        except RuntimeError as error:
            if not str(error).startswith(NO_DEVICE):
                raise
        (cached,) = Path(cache).iterdir()
        with cached.open("rb") as source, open(build["blob"], "wb") as blob:
            source.readline()
            shutil.copyfileobj(source, blob)
