"""ONNX to ncnn, with the program inside pnnx's wheel: `import pnnx` would need torch."""

import importlib.util
import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

import ncnn


def main(request: dict[str, Any]) -> dict[str, Any]:
    """Gives the two files, and the layer types that ncnn lacks."""
    spec: Any = importlib.util.find_spec("pnnx")
    # pnnx writes its files beside its input.
    shutil.copy(request["model"], "model.onnx")
    command = [str(Path(spec.origin).with_name("pnnx")), "model.onnx", f"fp16={int(request['fp16'])}"]
    command += [f"pnnxbin={os.devnull}", f"pnnxonnx={os.devnull}"]
    try:
        status = subprocess.run(command, timeout=request["timeout"]).returncode
    except subprocess.TimeoutExpired:
        return {"stalled": True}
    if status:
        raise RuntimeError(f"pnnx crashes ({signal.strsignal(-status)})" if status < 0 else "pnnx fails")
    kinds = dict.fromkeys(line.split()[0] for line in Path("model.ncnn.param").read_text().splitlines()[2:])
    return {
        "param": os.path.abspath("model.ncnn.param"),
        "bin": os.path.abspath("model.ncnn.bin"),
        "unknown": [kind for kind in kinds if ncnn.layer_to_index(kind) < 0],
    }
