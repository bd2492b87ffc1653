"""A trained YOLO's artifacts, beside `yolo val` and `yolo predict`. See docs/sources.md.

    .ci/vision python -m benchmarks.yolo.accuracy FOLDER

FOLDER is what shapes.py left. The project is made in FOLDER/accuracy. Exits with 1 if a goal is missed.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import measure
from modelbuild.cli import scaffold

RECIPE = """\
source: {ultralytics: ../../best.pt}
evaluate: {data: ../../data.yaml}
calibration: {samples: ["../../images/train/00*.png"]}
targets:
  onnx: {}
  myriad: {archive: true}
  tflite: {precision: int8}
"""
GOALS = {"onnx": 0.02, "myriad": 0.03, "tflite": 0.06}
"""How far each target's mAP50-95 may be from `yolo val`'s."""
PIXELS = 4
PHOTOGRAPHS = 20
SURE = 0.5
"""An object with this score on one side must be on the other too, where it may score as little as 0.25."""


def by_ultralytics(folder: Path, photographs: list[Path]) -> tuple[float, list[list[dict[str, Any]]]]:
    """The mAP50-95, and each photograph's objects. `rect=False` gives it an export's square input."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    import ultralytics
    from ultralytics.data import utils

    utils.check_font = lambda *_: None  # It would download a font.
    settings = {"rect": False, "verbose": False, "project": str(folder / "run"), "exist_ok": True}
    scored = ultralytics.YOLO(folder / "best.pt").val(data=folder / "data.yaml", plots=False, **settings)
    return scored.box.map, [
        [{"box": row[:4], "score": row[4], "index": row[5]} for row in result.boxes.data.tolist()]
        for result in ultralytics.YOLO(folder / "best.pt").predict(photographs, **settings)
    ]


def distance(some: list[dict[str, Any]], others: list[dict[str, Any]]) -> float:
    """The most pixels by which an edge of a sure object differs from that of its nearest counterpart."""

    def nearest(one: dict[str, Any]) -> float:
        gaps = (np.subtract(one["box"], other["box"]) for other in others if other["index"] == one["index"])
        return min((np.abs(gap).max() for gap in gaps), default=np.inf)

    return max((nearest(one) for one in some if one["score"] >= SURE), default=0)


def main(folder: Path) -> bool:
    project, photographs = folder / "accuracy", sorted(folder.glob("images/val/*.png"))[:PHOTOGRAPHS]
    if not project.exists():
        scaffold.create(project)
    (project / "recipes/shapes.yaml").write_text(RECIPE, encoding="utf-8")
    subprocess.run(measure.BUILD, cwd=project, check=True, stdout=sys.stderr)
    targets = json.loads((project / "artifacts/shapes/manifest.json").read_bytes())["targets"]
    expected, objects = by_ultralytics(folder, photographs)

    measure.print_header("Model", "Verified", "mAP50-95", "From `yolo val`", "Pixels from `yolo predict`")
    measure.print_row("best.pt", "", f"{expected:.3f}", "", "")
    passes = True
    for name, goal in GOALS.items():
        command = [Path(sys.executable).with_name("modelbuild"), "run", "shapes", "--json", "--target", name]
        results = json.loads(subprocess.check_output([*command, *photographs], cwd=project))["results"]
        pairs = [(result["detections"], theirs) for result, theirs in zip(results, objects, strict=True)]
        pixels = max(max(distance(*pair), distance(*pair[::-1])) for pair in pairs)
        figure = targets[name]["accuracy"]["map50_95"]
        gap = f"{figure - expected:+.3f} (goal {goal})"
        measure.print_row(
            name, targets[name]["verified"], f"{figure:.3f}", gap, f"{pixels:.1f} (goal {PIXELS})"
        )
        passes &= abs(figure - expected) <= goal and pixels <= PIXELS
    return passes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    sys.exit(not main(parser.parse_args().folder.resolve()))
