"""The emulator against onnxruntime: `python benchmarks/emulator.py ARTIFACTS...`

Each folder is a finished build with an `onnx` and a `myriad` target. Without any, SSD300, ResNet-18 and a
ViT are built first. Each runtime is measured in a process of its own, on the same input and threads.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from measure import BUILD, against, print_header, print_row, seconds

RECIPES = Path(__file__).parents[1] / "recipes"
TARGETS = "targets: {onnx: {}, myriad: {}}\n"
VIT = '''
import torch
from torch import nn


class Vit(nn.Module):
    """ViT-Tiny, with seeded weights."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.patches = nn.Conv2d(3, 192, 16, 16)
        self.positions = nn.Parameter(torch.randn(1, 196, 192) / 50)
        self.blocks = nn.Sequential(*(Block() for _ in range(12)), nn.LayerNorm(192))
        self.head = nn.Linear(192, 1000)

    def forward(self, image):
        tokens = self.patches(image).flatten(2).transpose(1, 2) + self.positions
        return self.head(self.blocks(tokens).mean(1))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(192), nn.Linear(192, 576))
        self.project = nn.Linear(192, 192)
        self.mlp = nn.Sequential(nn.LayerNorm(192), nn.Linear(192, 768), nn.GELU(), nn.Linear(768, 192))

    def forward(self, x):
        q, k, v = self.qkv(x).reshape(1, 196, 3, 3, 64).permute(2, 0, 3, 1, 4).unbind(0)
        attended = (q @ k.transpose(2, 3) / 8).softmax(-1) @ v
        x = x + self.project(attended.transpose(1, 2).reshape(1, 196, 192))
        return x + self.mlp(x)
'''


def build(project: Path) -> list[Path]:
    shutil.copytree(RECIPES / "models", project / "recipes/models")
    seconds([Path(sys.executable).with_name("modelbuild"), "init"], project)
    for name in ("ssd_myriad", "resnet18_myriad"):
        recipe = (RECIPES / f"{name}.yaml").read_text().partition("\ntargets:")[0]
        (project / f"recipes/{name}.yaml").write_text(f"{recipe}\n{TARGETS}")
    (project / "recipes/models/vit.py").write_text(VIT)
    (project / "recipes/vit.yaml").write_text(
        'source: {torch: {factory: "models/vit.py:Vit"}}\n'
        "export: {inputs: {image: {shape: [1, 3, 224, 224]}}, outputs: [logits]}\n" + TARGETS
    )
    names = ("ssd_myriad", "resnet18_myriad", "vit")
    seconds([*BUILD, *names], project)
    return [project / "artifacts" / name for name in names]


def opener(runtime: str, folder: Path, threads: int) -> Callable[[], Callable[[dict], object]]:
    """The imports are done here, so that they are not timed."""
    if runtime == "emulator":
        from modelbuild.targets.myriad.emulator import machine, reader

        return lambda: machine.Emulator(reader.read(next(folder.glob("*.blob")).read_bytes())).run
    import onnxruntime

    def open_() -> Callable[[dict], object]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(next(folder.glob("*.onnx")), options)
        return lambda inputs: session.run(None, inputs)

    return open_


def measure(runtime: str, folder: Path, threads: int) -> dict[str, float]:
    """With one thread, times are the CPU's, which other programs do not disturb."""
    from modelbuild.targets.myriad.emulator import reader

    random, clock = np.random.default_rng(0), time.process_time if threads == 1 else time.perf_counter
    inputs = {
        port.name: random.integers(256, size=port.buffer.shape, dtype=np.uint8)
        if port.buffer.dtype == "uint8"
        else random.standard_normal(port.buffer.shape, np.float32)
        for port in reader.read(next(folder.glob("*.blob")).read_bytes()).inputs
    }
    open_ = opener(runtime, folder, threads)
    ticks = [clock()]
    run = open_()
    for _ in range(6):
        run(inputs)
        ticks.append(clock())
    first, *later = np.diff(ticks)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return {"first": first, "later": min(later), "megabytes": megabytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure(options.only, options.folders[0], options.threads)))
        return
    environment = os.environ | {"OMP_NUM_THREADS": str(options.threads), "ORT_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryDirectory() as project:
        folders = options.folders or build(Path(project))
        print_header("Model", "onnxruntime", "Emulator", "Ratio", "With loading", "Emulator's memory")
        for folder in folders:
            command = [sys.executable, __file__, folder, f"--threads={options.threads}", "--only"]
            theirs, ours = (
                json.loads(subprocess.check_output([*command, runtime], env=environment))
                for runtime in ("onnxruntime", "emulator")
            )
            times = (f"{each['later'] * 1000:.0f} ms" for each in (theirs, ours))
            ratios = (against(ours[key] / theirs[key], 4) for key in ("later", "first"))
            print_row(folder.name, *times, *ratios, f"{ours['megabytes']:.0f} MB")


if __name__ == "__main__":
    main()
