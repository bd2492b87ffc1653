"""Builds the .rknn file, then serves the simulator, which runs only what its own process has built."""

import ctypes
from collections.abc import Callable

from rknn.api import RKNN


def load(request: dict) -> Callable[[dict], dict]:
    def done(status: int, what: str) -> None:
        if status:
            raise RuntimeError(f"it cannot {what}")

    toolkit = RKNN(verbose=True)
    toolkit.config(
        target_platform=request["platform"],
        mean_values=request["mean"],
        std_values=request["std"],
        disable_rules=request["skip"],
    )
    done(toolkit.load_onnx(request["model"]), "load the model")
    done(
        toolkit.build(do_quantization=bool(request["dataset"]), dataset=request["dataset"]), "build the model"
    )
    done(toolkit.export_rknn(request["output"]), "write the file")
    # "No lowering found" would stay in the buffer of C's stdout until the process ends.
    ctypes.CDLL(None).fflush(None)
    done(toolkit.init_runtime(), "start its simulator")

    def run(inputs: dict) -> dict:
        outputs = toolkit.inference(list(inputs.values()), data_format=["nchw"] * len(inputs))
        return dict(zip(request["outputs"], outputs))

    return run
