"""`task` and `evaluate` in whole builds, and `modelbuild run` on what they publish."""

import html
import json
import re
import subprocess
import sys

import numpy as np
import pytest
import rectangles
import vendors
from click.testing import CliRunner
from PIL import Image
from projects import Project

from modelbuild.cli.main import main

EVALUATE = "evaluate: {data: ../data/data.yaml}\n"
BOXES = {0: [8, 20, 40, 60], 2: [60, 10, 120, 50]}
HALF_SIZE = """
def decode(outputs):
    boxes = outputs["boxes"][0].copy()
    boxes[:, 2] = (boxes[:, 0] + boxes[:, 2]) / 2
    return {"boxes": boxes, "scores": outputs["scores"][0].max(1), "classes": [0, 1, 2]}
"""


def prepared(project, more=EVALUATE, count=8):
    project.write("recipes/net.onnx", rectangles.detector())
    project.write("recipes/net.yaml", rectangles.RECIPE + more)
    rectangles.yolo_dataset(project.root / "data", count)
    rectangles.picture(BOXES).save(project.root / "photo.jpg", "PNG")
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = prepared(Project(tmp_path_factory.mktemp("evaluate") / "project"))
    project.build().ok()
    return project


@pytest.fixture
def run(built, monkeypatch):
    monkeypatch.chdir(built.root)
    return lambda words: CliRunner().invoke(main, ["run", "artifacts/net/net.onnx", *words.split()])


def boxes_of(text):
    return {one["index"]: one["box"] for one in json.loads(text)["results"][0]["detections"]}


def test_the_manifest_has_the_accuracy_and_the_report_the_pictures(built):
    manifest = built.manifest("net")
    assert manifest["accuracy"] == manifest["targets"]["onnx"]["accuracy"] == {"map50": 1, "map50_95": 1}
    assert built.artifact("net", "report.html").read_text().count("<img") == 6


def test_a_folder_that_is_both_the_samples_and_the_dataset_can_be_locked(project):
    prepared(project, "evaluate: {data: ../photos}\nverify: {samples: [../photos]}\n")
    (project.root / "photos").mkdir()
    photo = (project.root / "photo.jpg").rename(project.root / "photos/a.png")
    project.cli("lock").ok()
    project.build("--locked").ok()
    assert {"photos", "photos (2)"} < set(project.manifest("net")["sources"])
    rectangles.picture({0: BOXES[0]}).save(photo)
    project.build("--locked").fails("sources: photos is")


def test_run_gives_boxes_in_the_photographs_pixels(run):
    assert boxes_of(run("photo.jpg --json").stdout) == BOXES
    assert "blue 1.00  [60, 10, 120, 50]" in run("photo.jpg -o raw.npz").stdout
    assert np.load("raw.npz")["boxes"].shape == (1, 3, 4)


def test_run_draws_a_folder_and_never_over_its_input(run, built):
    built.write("data/images/val/notes.txt", "a stray")
    assert len(json.loads(run("data/images --json -o drawn").stdout)["results"]) == 8
    assert Image.open("drawn/val/0.png").tobytes() != Image.open("data/images/val/0.png").tobytes()
    assert "would overwrite an input" in run("data/images -o data/images").stderr
    assert "Give a folder" in run("data/images -o one.png").stderr


@pytest.mark.slow
def test_each_target_is_scored_once_and_its_snippet_runs(project):
    prepared(project).build().ok()
    project.edit(
        "recipes/net.yaml", "  onnx: {}", "  onnx: {}\n  myriad: {}\n  openvino: {feed: {layout: NHWC}}"
    )
    again = project.build().ok().built
    assert {task for task in again if "evaluate" in task} == {"net:myriad-evaluate", "net:openvino-evaluate"}
    blob = project.manifest("net")["targets"]["myriad"]
    assert (blob["accuracy"]["map50_95"], blob["evaluated"]) == (1, "emulated")

    report = project.artifact("net", "report.html").read_text()
    programs = re.findall(r'<pre class="snippet">(.*?)</pre>', report, re.S)
    (project.root / "photo.jpg").rename(project.artifact("net", "photo.jpg"))
    check = "\nassert np.allclose(outputs[0][0, 0] * 128, [8, 36, 40, 76], atol=0.1)\n"
    code = "".join(html.unescape(program) + check for program in programs)
    assert len(programs) == 3
    subprocess.run([sys.executable, "-c", code], cwd=project.artifact("net", ""), check=True)
    for file in ("net.blob", "net.xml"):
        found = boxes_of(project.cli("run", f"artifacts/net/{file}", "artifacts/net/photo.jpg", "--json").out)
        np.testing.assert_allclose([found[0], found[2]], list(BOXES.values()), atol=0.2)

    project.write("data/labels/val/7.txt", "0 .5 .5 .2 .2")
    assert "net:evaluate" in project.build().ok().built
    assert project.manifest("net")["accuracy"]["map50"] < 1


@pytest.mark.slow
def test_a_target_that_drops_too_far_is_not_published(project):
    """A grey feed gives every class the same box. With no labels, the reference's boxes are the truth."""
    prepared(project, "evaluate: {data: ../data/images}\n")
    project.edit("recipes/net.yaml", "onnx: {}", "onnx: {feed: {color: GRAY}}\n  openvino: {}")
    project.build().ok()
    targets = project.manifest("net")["targets"]
    assert (
        targets["openvino"]["accuracy"] == {"agreement": 1} and targets["onnx"]["accuracy"]["agreement"] < 0.5
    )
    assert "Where onnx differs most" in project.artifact("net", "report.html").read_text()
    project.edit("recipes/net.yaml", "images}", "images, max_drop: 0.1}")
    failed = project.build().fails("evaluate.max_drop: onnx has agreement")
    assert not failed.built and not project.manifest("net")["recipe"]["evaluate"].get("max_drop")


@pytest.mark.slow
def test_wrong_preprocessing_is_named(project):
    prepared(project, count=12).edit("recipes/net.yaml", "model: {color: RGB}", "model: {color: BGR}")
    assert "With red and blue swapped" in project.build().ok().out
    project.edit(
        "recipes/net.yaml", "model: {color: BGR}, divide: 255", "model: {color: RGB}, divide: 255, std: 4"
    )
    assert "With `model.color: RGB` and the input in 0..1" in project.build().ok().out


@pytest.mark.slow
def test_a_users_decoder_serves_run_and_evaluate_and_is_watched(project):
    prepared(project).write("recipes/own.py", HALF_SIZE)
    project.edit("recipes/net.yaml", "kind: detection", "kind: detection, decoder: own.py:decode")
    assert "red 1.00  [8, 20, 24, 60]" in project.cli("run", "net", "photo.jpg", "-o", "out.png").ok().out
    assert project.manifest("net")["accuracy"]["map50_95"] < 0.2 and (project.root / "out.png").exists()
    project.edit("recipes/own.py", "(boxes[:, 0] + boxes[:, 2]) / 2", "boxes[:, 2]")
    project.build().ok()
    assert project.manifest("net")["targets"]["onnx"]["accuracy"]["map50_95"] == 1


@pytest.mark.slow
def test_a_task_that_does_not_fit_fails_without_any_photograph(project):
    prepared(project, "").edit("recipes/net.yaml", "[red, green, blue]", "[a, b, c, d]")
    project.build().fails("net.yaml:4: task.classes: the task names 4 classes, and the model scores 3")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "how"),
    [
        pytest.param("ncnn: {}", "executed", id="ncnn"),
        pytest.param(
            "rknn: {precision: int8, min_snr: 10}", "indirect", marks=vendors.needs("rknn"), id="rknn"
        ),
    ],
)
def test_other_runtimes_are_scored_and_a_stand_in_is_called_so(project, target, how):
    prepared(project, EVALUATE + "calibration: {samples: [../data/images]}\n")
    project.edit("recipes/net.yaml", "onnx: {}", target)
    project.build().ok()
    (entry,) = project.manifest("net")["targets"].values()
    assert (entry["accuracy"]["map50"], entry["evaluated"]) == (1, how)
    if how == "executed":
        found = boxes_of(project.cli("run", "artifacts/net", "photo.jpg", "--json").ok().out)
        np.testing.assert_allclose([found[0], found[2]], list(BOXES.values()), atol=0.2)
