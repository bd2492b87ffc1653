"""Loading and running ncnn files. ncnn reports a failure by a return value, and its cause on stderr."""

from collections.abc import Callable
from typing import Any

import ncnn
import numpy as np

NO_BATCH = 233
HALF = ("use_fp16_storage", "use_fp16_packed", "use_fp16_arithmetic", "use_bf16_storage", "use_bf16_packed")


def load(request: dict[str, Any]) -> Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]:
    """`blobs` are returned in place of the outputs. Unless `defaults` is set, all arithmetic is float32."""
    net = ncnn.Net()
    if not request.get("defaults"):
        for option in HALF:
            setattr(net.opt, option, False)
        net.opt.num_threads = 1
    net.opt.lightmode = "blobs" not in request
    if net.load_param(request["param"]):
        raise RuntimeError("ncnn cannot load the .param file.")
    if net.load_model(request["bin"]):
        raise RuntimeError("ncnn cannot load the .bin file: it is cut short, or belongs to another .param.")

    def run(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        with net.create_extractor() as extractor:
            for name, value in inputs.items():
                floats = np.ascontiguousarray(value, np.float32)
                if extractor.input(name, ncnn.Mat(floats).clone()):
                    raise RuntimeError(f'ncnn has no input "{name}".')
            return {name: _extract(extractor, name) for name in request.get("blobs") or net.output_names()}

    return run


def _extract(extractor: Any, name: str) -> np.ndarray:
    status, mat = extractor.extract(name)
    if status or mat.empty():
        raise RuntimeError(f'ncnn cannot compute the blob "{name}".')
    return np.array(mat.numpy(batch_index=0 if mat.n > 1 else NO_BATCH))
