"""pnnx with its defaults. The files run in float32, fed as in the example that pnnx writes."""

import importlib.util
import re
import shutil
import subprocess
from pathlib import Path

import ncnn
import numpy as np


def load(request):
    shutil.copy(request["model"], "model.onnx")
    pnnx = Path(importlib.util.find_spec("pnnx").origin).with_name("pnnx")
    subprocess.run([pnnx, "model.onnx"], check=True, timeout=600)
    example = Path("model_ncnn.py").read_text()
    axes = {name: int(axis) for name, axis in re.findall(r"(in\d+)\.numpy\(\), batch_index=(\d+)", example)}
    net = ncnn.Net()
    net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = net.opt.use_bf16_packed = False
    if net.load_param("model.ncnn.param") or net.load_model("model.ncnn.bin"):
        raise RuntimeError("the files do not load")

    def run(inputs):
        extractor, outputs = net.create_extractor(), {}
        for index, value in enumerate(inputs.values()):
            extractor.input(f"in{index}", ncnn.Mat(value, batch_index=axes[f"in{index}"]).clone())
        for index, name in enumerate(request["outputs"]):
            status, mat = extractor.extract(f"out{index}")
            if status:
                raise RuntimeError("the files do not run")
            outputs[name] = np.array(mat)
        return outputs

    return run
