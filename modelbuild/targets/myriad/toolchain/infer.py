"""Runs a network on the CPU plugin."""

from typing import Any

import network
import numpy as np
from openvino.inference_engine import IECore

CONFIG = {"ENFORCE_BF16": "NO", "CPU_BIND_THREAD": "NO"}


def main(request: dict[str, Any]) -> dict[str, Any]:
    """`data` holds `count` samples, each an array for every name in `precisions`. So will `results`."""
    core = IECore()
    loaded = core.load_network(network.read(core, request), "CPU", CONFIG)
    run = loaded.requests[0]
    outputs = list(loaded.outputs)
    with open(request["data"], "rb") as data, open(request["results"], "wb") as results:
        for _ in range(request["count"]):
            for name in request["precisions"]:
                value = np.load(data)
                if name in loaded.input_info:
                    # In the order in which the application sends them, whatever the layout is said to be.
                    run.input_blobs[name].buffer.reshape(-1)[:] = value.ravel()
            run.infer()
            blobs = run.output_blobs
            for name in outputs:
                np.save(results, blobs[name].buffer)
    return {"outputs": outputs}
