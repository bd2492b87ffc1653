"""The figures in docs/quantization.md, for the recipe resnet18_int8.

    python benchmarks/int8.py [--min-snr DB] [--memory] [--project FOLDER]

The photographs are read from scikit-image's wheel, which pip downloads and does not install.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from modelbuild.cli import scaffold
from modelbuild.graph.run import Session

RECIPE = "resnet18_int8"
TARGETS = {"onnx": (".onnx",), "openvino": (".xml", ".bin"), "tflite": (".tflite",)}
HELD_OUT = ("chelsea.png", "coins.png", "motorcycle_left.png", "rocket.jpg")
CROPS = 48
SIDE = 224


def fetch_photographs(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as downloads:
        flags = ["--quiet", "--no-deps", "--only-binary=:all:", "--dest", downloads]
        subprocess.run([sys.executable, "-m", "pip", "download", *flags, "scikit-image==0.25.2"], check=True)
        with zipfile.ZipFile(next(Path(downloads).iterdir())) as wheel:
            wheel.extractall(folder, [name for name in wheel.namelist() if name.startswith("skimage/data/")])


def write_crops(photographs: Iterable[Path], count: int, folder: Path) -> list[Path]:
    """Seeded squares, of a half to all of each photograph's shorter side."""
    random = np.random.RandomState(0)
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number:04}.png" for number in range(count)]
    images = itertools.cycle([Image.open(path).convert("RGB") for path in photographs])
    for path, image in zip(paths, images, strict=False):
        side = int(min(image.size) * random.uniform(0.5, 1))
        left, top = (random.randint(size - side + 1) for size in image.size)
        crop = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
        crop.save(path, compress_level=1)
    return paths


def build(project: Path, name: str, **sections: object) -> float:
    """Build a variant of the recipe, and return the peak memory of its largest process, in MB."""
    recipe = {"extends": f"{RECIPE}.yaml", **sections}
    (project / f"recipes/{name}.yaml").write_text(yaml.safe_dump(recipe), encoding="utf-8")
    doit = subprocess.Popen([sys.executable, "-m", "doit", "build", name], cwd=project, stdout=sys.stderr)
    _, status, usage = os.wait4(doit.pid, 0)
    if status:
        sys.exit(f"{name} did not build.")
    return usage.ru_maxrss / 1000


def runner(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    """The stock runtime as an application gets it, but never in bfloat16."""
    if path.suffix == ".onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        return lambda image: session.run(None, {"image": image})[0]
    if path.suffix == ".xml":
        import openvino

        model = openvino.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        return lambda image: model(image)[0]
    from ai_edge_litert.interpreter import Interpreter

    signature = Interpreter(str(path)).get_signature_runner()
    return lambda image: signature(image=image)["logits"]


def fidelity(project: Path, calibration: list[Path], held_out: list[Path], min_snr: float) -> None:
    """Calibrate as the recipe does, and compare each artifact with the float model."""
    samples = {"calibration": samples_of(calibration), "verify": samples_of(held_out)}
    build(project, "int8", **samples, targets={target: {"min_snr": min_snr} for target in TARGETS})
    build(project, "float", **samples, targets=only("onnx", {"precision": "fp32", "min_snr": None}))
    crops = write_crops(held_out, CROPS, project / "held_out")
    images = [np.asarray(Image.open(path))[None] for path in crops]
    reference = project / "artifacts/float/float.onnx"
    session = Session(reference)
    expected = np.concatenate([session({"image": image})["logits"] for image in images])
    print("| Target | Signal to noise | Same top class | Size | Of the float size |\n|---|---|---|---|---|")
    for target, suffixes in TARGETS.items():
        files = [project / f"artifacts/int8/int8{suffix}" for suffix in suffixes]
        actual = np.concatenate(list(map(runner(files[0]), images)))
        snr = 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(actual - expected))
        same = np.sum(actual.argmax(1) == expected.argmax(1))
        size = sum(path.stat().st_size for path in files)
        share = size / reference.stat().st_size
        print(f"| `{target}` | {snr:.1f} dB | {same} of {CROPS} | {size / 1e6:.1f} MB | {share:.1%} |")


def memory(project: Path, calibration: list[Path], held_out: list[Path]) -> None:
    """What comes before calibration is built first, so that its memory is not what is measured."""
    verify = samples_of(held_out)
    build(project, "warm", calibration=verify, verify=verify, targets=only("tflite", {}))
    peaks: dict[str, list[float]] = {target: [] for target in TARGETS}
    for count in (100, 1000):
        write_crops(calibration, count, project / f"crops{count}")
        samples = {"calibration": {"samples": f"../crops{count}/*.png"}, "verify": verify}
        for target, row in peaks.items():
            row.append(build(project, f"{target}{count}", **samples, targets=only(target, {})))
    print("| Target | 100 images | 1,000 images |\n|---|---|---|")
    for target, (few, many) in peaks.items():
        print(f"| `{target}` | {few:.0f} MB | {many:.0f} MB |")


def samples_of(paths: list[Path]) -> dict[str, list[str]]:
    return {"samples": [f"../skimage/data/{path.name}" for path in paths]}


def only(target: str, options: dict[str, object]) -> dict[str, object]:
    return dict.fromkeys(TARGETS, False) | {target: options}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--memory", action="store_true", help="measure peak memory, not fidelity")
    parser.add_argument("--min-snr", type=float, default=25, help="what each target is asked for")
    parser.add_argument("--project", type=Path, help="a new folder to build in, which is kept")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        project = arguments.project or Path(temporary, "project")
        scaffold.create(project)
        scaffold.add_example(project, RECIPE)
        fetch_photographs(project)
        recipe = yaml.safe_load((project / f"recipes/{RECIPE}.yaml").read_bytes())
        names = [sample["url"].rpartition("/")[2] for sample in recipe["calibration"]["samples"]]
        calibration, held_out = (
            [project / "skimage/data" / name for name in each] for each in (names, HELD_OUT)
        )
        if arguments.memory:
            memory(project, calibration, held_out)
        else:
            fidelity(project, calibration, held_out, arguments.min_snr)


if __name__ == "__main__":
    main()
