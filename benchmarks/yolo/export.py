"""A YOLO at 640 pixels to ONNX, OpenVINO and ncnn: a cold, verified build beside three `yolo export`s.

.ci/vision pip install onnxslim ncnn pnnx==20260526
.ci/vision python -m benchmarks.yolo.export FOLDER/best.pt [--repeats N]
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import measure
from modelbuild.cli import scaffold

RECIPE = """\
source: {ultralytics: {model: ../best.pt, size: 640}}
targets: {onnx: {}, openvino: {}, ncnn: {}}
"""
GOAL = 1.0


def one_round(checkpoint: Path, folder: Path) -> tuple[float, float]:
    """Their seconds and ours, in a new project, so that nothing is cached."""
    scaffold.create(folder)
    shutil.copy(checkpoint, folder / "best.pt")
    (folder / "recipes/yolo.yaml").write_text(RECIPE, encoding="utf-8")
    export = (Path(sys.executable).with_name("yolo"), "export", "model=best.pt", "imgsz=640")
    theirs = sum(
        measure.seconds((*export, f"format={name}"), folder) for name in ("onnx", "openvino", "ncnn")
    )
    return theirs, measure.seconds(measure.BUILD, folder)


def main(checkpoint: Path, repeats: int) -> None:
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    with tempfile.TemporaryDirectory() as scratch:
        rounds = [one_round(checkpoint, Path(scratch, str(number))) for number in range(repeats + 1)]
    # The first round is not counted: it installs toolchains, and compiles Python.
    theirs, ours = map(statistics.median, zip(*rounds[1:], strict=True))
    measure.print_header("Ultralytics", "modelbuild", "modelbuild / Ultralytics")
    measure.print_row(f"{theirs:.1f} s", f"{ours:.1f} s", measure.against(ours / theirs, GOAL))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 10))
    arguments = parser.parse_args()
    main(arguments.checkpoint, arguments.repeats)
