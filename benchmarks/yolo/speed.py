"""What `evaluate` costs, beside `yolo val` of the same ONNX file, on ten times the images too.

    python -m benchmarks.yolo.speed FOLDER

FOLDER is what shapes.py left. The project is made in FOLDER/speed. Ours is the whole build after `evaluate`
is added to a built recipe, with the report. See docs/benchmarks.md.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import measure
from modelbuild.cli import scaffold

RECIPE = """\
source: {onnx: ../../best.onnx}
preprocess:
  images: {feed: {color: RGB, dtype: uint8}, divide: 255}
task: {kind: detection, decoder: yolo, classes: ../../data.yaml, resize: letterbox, pad_color: 114}
targets: {onnx: {}}
"""
GOAL = 0.7
VAL = """
import sys, ultralytics
from ultralytics.data import utils

utils.check_font = lambda *_: None  # It would download a font.
ultralytics.YOLO(sys.argv[1], task="detect").val(data=sys.argv[2], imgsz=128, plots=False)
"""


def cost(command: measure.Command, folder: Path) -> tuple[float, float, float]:
    """The seconds on the clock and of CPU, and the megabytes of its largest process."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit(f"{command[:3]} failed.")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def repeated(folder: Path, times: int, copy: Path) -> Path:
    """The validation set, `times` over."""
    for part in ("images/val", "labels/val"):
        for number in range(times):
            shutil.copytree(folder / part, copy / part / str(number))
    return Path(shutil.copy(folder / "data.yaml", copy))


def main(folder: Path) -> None:
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    if not (folder / "best.onnx").exists():
        # Not in this process, whose memory would count toward that of its children.
        yolo = Path(sys.executable).with_name("yolo")
        cost((yolo, "export", "model=best.pt", "format=onnx", "simplify=False"), folder)
    project, theirs = folder / "speed", (sys.executable, "-c", VAL, folder / "best.onnx")
    shutil.rmtree(project, ignore_errors=True)
    scaffold.create(project)
    recipe = project / "recipes/shapes.yaml"
    recipe.write_text(RECIPE, encoding="utf-8")
    cost(measure.BUILD, project)
    measure.print_header(
        "Images", "Clock, as a share", "CPU, as a share", "Our CPU s", "Their CPU s", "Our MB"
    )
    for times in (1, 10):
        data = repeated(folder, times, project / f"x{times}")
        recipe.write_text(f"{RECIPE}evaluate: {{data: ../x{times}/data.yaml}}\n", encoding="utf-8")
        clock, cpu, megabytes = cost(measure.BUILD, project)
        their_clock, their_cpu, _ = cost((*theirs, data), project)
        shares = (measure.against(share, GOAL) for share in (clock / their_clock, cpu / their_cpu))
        count = len(list(data.parent.glob("images/val/*/*")))
        measure.print_row(str(count), *shares, f"{cpu:.1f}", f"{their_cpu:.1f}", f"{megabytes:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder.resolve())
