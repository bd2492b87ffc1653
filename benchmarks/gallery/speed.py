"""How fast the gallery's artifacts run, beside those that other converters make from torch.

    pip install timm torchvision transformers litert-torch==0.10.0 ncnn pnnx==20260526
    python -m benchmarks.gallery.speed [NETWORK]... [--target tflite|ncnn|myriad]

A time is the least of `RUNS`, on one thread, with the runtime's default options. The two files take turns.
"""

import argparse
import contextlib
import fnmatch
import math
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import measure
from benchmarks.gallery import outcomes
from benchmarks.gallery.__main__ import exported
from benchmarks.gallery.catalog import SEEDED, Network
from modelbuild.targets.myriad.emulator import reader
from modelbuild.targets.myriad.emulator.buffers import ITEM_BYTES, Place

RUNS = 15
SUFFIXES = {"tflite": ".tflite", "ncnn": ".ncnn.param", "myriad": ".blob"}


def convert(network: Network, path: Path) -> None:
    import torch

    from benchmarks.gallery.networks import build

    model, example = build(network), tuple(map(torch.randn, network.shapes))
    with contextlib.chdir(path.parent):
        if path.suffix == ".tflite":
            import litert_torch

            litert_torch.convert(model, example).export(str(path))
        else:
            import pnnx

            pnnx.export(model, f"{network.name}.pt", example, check_trace=False)


def theirs(network: Network, target: str, work: Path) -> Path:
    """In a process of its own, which a converter may crash. Each network is tried once."""
    path = work / "peers" / f"{network.name}{SUFFIXES[target]}"
    if not (tried := path.with_name(f"{path.name}.tried")).exists():
        path.parent.mkdir(exist_ok=True)
        process = multiprocessing.get_context("spawn").Process(target=convert, args=(network, path))
        process.start()
        process.join()
        tried.touch()
    return path


def tflite(path: Path, inputs: list[np.ndarray]) -> Callable[[], object]:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    for port, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(port["index"], value)
    return interpreter.invoke


def ncnn(path: Path, inputs: list[np.ndarray]) -> Callable[[], object]:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = 1
    if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
        raise RuntimeError("it does not load")

    def run() -> None:
        with net.create_extractor() as extractor:
            for name, value in zip(net.input_names(), inputs, strict=True):
                extractor.input(name, ncnn.Mat(value[0]).clone())
            if any(extractor.extract(name)[0] for name in net.output_names()):
                raise RuntimeError("it does not run")

    return run


def least_seconds(target: str, paths: list[Path], network: Network) -> list[float]:
    inputs = [np.random.default_rng(0).standard_normal(shape, np.float32) for shape in network.shapes]
    runs = [{"tflite": tflite, "ncnn": ncnn}[target](path, inputs) for path in paths]
    least = [math.inf] * len(runs)
    for _ in range(RUNS):
        for index, run in enumerate(runs):
            start = time.thread_time()
            run()
            least[index] = min(least[index], time.thread_time() - start)
    return least


def compare(target: str, ours: dict[str, Path], work: Path) -> None:
    measure.print_header("Network", "Theirs, ms", "Ours, ms", "Ours / theirs")
    ratios = []
    for network in (each for each in SEEDED if each.name in ours):
        paths = [theirs(network, target, work), ours[network.name]]
        try:
            with ProcessPoolExecutor(1) as pool:
                peer, own = pool.submit(least_seconds, target, paths, network).result()
        except (RuntimeError, ValueError):
            measure.print_row(network.name, "no file that runs", "", "")
            continue
        ratios.append(own / peer)
        measure.print_row(network.name, f"{peer * 1e3:.2f}", f"{own * 1e3:.2f}", f"{ratios[-1]:.2f}")
    mean = statistics.geometric_mean(ratios)
    print(
        f"\n{target}: geometric mean {mean:.2f} on {len(ratios)}, from {min(ratios):.2f} to {max(ratios):.2f}"
    )


def blobs(ours: dict[str, Path]) -> None:
    """A blob cannot be timed without a device. These are what its time follows."""
    measure.print_header("Network", "Stages", "Of those, in hardware", "MB moved", "Of those, in DRAM")
    for name, path in ours.items():
        stages = reader.read(path.read_bytes()).stages
        stages = [part for stage in stages for part in (stage, stage.injected) if part]
        moved = [
            (math.prod(buffer.shape) * ITEM_BYTES[buffer.dtype] / 1e6, buffer.region.place != Place.CMX)
            for stage in stages
            for buffer in stage.buffers
            if not buffer.is_unused
        ]
        sizes = sum(size for size, _ in moved), sum(size for size, in_dram in moved if in_dram)
        counts = len(stages), sum(bool(stage.operations) for stage in stages)
        measure.print_row(name, *map(str, counts), *(f"{size:.1f}" for size in sizes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("networks", nargs="*", default=["*"], metavar="NETWORK", help="globs")
    parser.add_argument("--target", action="append", choices=SUFFIXES)
    parser.add_argument("--work", type=Path, default=Path(__file__).with_name("work"))
    options = parser.parse_args()
    (work := options.work.absolute()).mkdir(exist_ok=True)
    networks = [each for each in SEEDED if any(fnmatch.fnmatch(each.name, g) for g in options.networks)]
    for target in options.target or SUFFIXES:
        ours = {
            each.name: work / target / "artifacts" / each.name / f"{each.name}{SUFFIXES[target]}"
            for each in networks
            if outcomes.build(exported(each, work), target)["outcome"] == outcomes.BUILT
        }
        if target == "myriad":
            blobs(ours)
        else:
            compare(target, ours, work)


if __name__ == "__main__":
    main()
