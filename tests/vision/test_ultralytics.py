"""The source `ultralytics`, against that library's own predictions."""

import hashlib
import json
from dataclasses import replace

import depthai
import numpy as np
import pytest
from PIL import Image

from modelbuild.api.errors import BuildError

ultralytics = pytest.importorskip("ultralytics")

from vision import seeded_yolos  # noqa: E402
from vision.steps import Steps  # noqa: E402

RECIPE = """
source: {ultralytics: best.pt}
calibration: {samples: [photo.png]}
targets: {onnx: {}, myriad: {}, tflite: {precision: int8}}
"""


@pytest.fixture(scope="module")
def photo(bus):
    """It is padded and not scaled, so both sides see the same pixels."""
    return Image.open(bus).resize((64, seeded_yolos.SIZE))


@pytest.fixture
def checkpoint(tmp_path, monkeypatch, photo):
    monkeypatch.chdir(tmp_path)
    return lambda architecture, **config: seeded_yolos.save(
        architecture, tmp_path / "best.pt", photo, **config
    )


def predicted(path, photo):
    return ultralytics.YOLO(path).predict(photo, rect=False, verbose=False)[0]


@pytest.mark.parametrize(
    ("architecture", "config"),
    [
        ("yolov5n", {}),
        ("yolov8n-pose", {"kpt_shape": [5, 2]}),
        ("yolov10n", {"is_fused": True}),
        ("yolo11n-seg", {}),
        ("yolo26n-seg", {}),
        ("yolo26n-pose", {}),
    ],
)
def test_each_targets_layout_gives_the_librarys_objects(tmp_path, checkpoint, photo, architecture, config):
    expected = predicted(checkpoint(architecture, **config), photo)
    if expected.masks is not None:  # Its masks cover the letterbox's bars, and ours only the photograph.
        expected = expected[expected.masks.data[:, :, 16:80].sum((1, 2)) > 0]
    assert len(expected.boxes) >= 2
    steps = Steps(tmp_path, RECIPE)
    for target, first in (("onnx", "output0"), ("myriad", "output1_yolo"), ("tflite", "boxes")):
        predictor = steps.predictor(target)
        assert next(iter(predictor.run(predictor.fit(photo).inputs))).startswith(first)
        found = predictor(photo)
        if expected.masks is not None:  # Ultralytics leaves out an object whose mask is empty.
            kept = [index for index in range(len(found.prediction.scores)) if found.mask(index).any()]
            found = replace(found, prediction=found.prediction.take(kept))
        actual = found.prediction
        assert actual.classes.tolist() == expected.boxes.cls.tolist()
        np.testing.assert_allclose(actual.scores, expected.boxes.conf, atol=1e-3)
        np.testing.assert_allclose(actual.boxes, expected.boxes.xyxy, atol=0.05)
        if expected.keypoints is not None:
            points = expected.keypoints.data.numpy()
            inside = actual.keypoints.clip(0, [*photo.size, 1])[..., : points.shape[-1]]
            np.testing.assert_allclose(inside, points, atol=0.05)
        if expected.masks is not None:
            ours = np.stack([found.mask(index) for index in range(len(actual.scores))])
            theirs = expected.masks.data.numpy()[:, :, 16:80] > 0
            assert (ours & theirs).sum() > 0.9 * (ours | theirs).sum()
    assert not any(result.warnings for result in steps.results.values())


def test_a_classifier_gives_the_librarys_scores(tmp_path, checkpoint, bus):
    image = Image.open(bus)
    expected = predicted(checkpoint("yolo11n-cls"), image).probs.data.numpy()
    assert np.ptp(expected) > 0.05
    found = Steps(tmp_path, RECIPE).predictor("myriad")(image).prediction
    np.testing.assert_allclose(found.scores, expected[found.classes], atol=2e-3)


def test_a_file_that_is_no_yolo_is_refused(tmp_path, monkeypatch):
    import torch

    monkeypatch.chdir(tmp_path)
    torch.save({"weight": torch.zeros(1)}, "best.pt")
    with pytest.raises(BuildError, match="Ultralytics cannot load this"):
        Steps(tmp_path, RECIPE).run("export")


def test_two_lines_give_an_archive_that_depthai_reads(project, photo):
    path = seeded_yolos.save("yolo11n", project.root / "best.pt", photo)
    photo.save(project.root / "photo.png")
    project.cli("new", "net", "--from", "best.pt").ok()
    project.edit("recipes/net.yaml", "onnx: {}", "myriad: {archive: true}\ntask: {classes: [ant, cat, bee]}")
    assert "disagrees with the checkpoint's own classes" in project.build().ok().out

    archive = depthai.NNArchive(project.artifact("net", "net.rvc2.tar.xz")).getConfigV1().model
    (head,) = archive.heads
    assert (head.parser, head.metadata.subtype, head.metadata.classes) == (
        "YOLO",
        "yolov8",
        ["ant", "cat", "bee"],
    )
    shapes = {output.name: output.shape for output in archive.outputs}
    assert [shapes[name] for name in head.metadata.yoloOutputs] == [[1, 8, side, side] for side in (12, 6, 3)]
    assert archive.inputs[0].preprocessing.daiType == "BGR888p"

    project.cli("lock").ok()
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert digest in json.dumps(project.manifest("net"))
    assert digest in (project.root / "modelbuild.lock").read_text()
