"""Each built-in decoder, and a user's, on outputs whose meaning is known."""

import runpy

import numpy as np
import onnxruntime
import pytest
from projects import REPOSITORY

from modelbuild.api.errors import BuildError
from modelbuild.check.tasks import arithmetic, decode, step
from modelbuild.check.tasks.prediction import Context


def decoded(outputs, kind="detection", size=(100, 200), function=None, **given):
    task = step.merged({}, {"kind": kind, **given}, {})
    arrays = {name: np.asarray(value, np.float32) for name, value in outputs.items()}
    return decode.decoder(task, lambda name: function)(arrays, Context(kind, size, task["classes"]))


@pytest.mark.parametrize("scores", [np.log([0.2, 0.7, 0.1]), [0.2, 0.7, 0.1]])
def test_a_classifier_gives_logits_or_probabilities(scores):
    found = decoded({"y": [scores]}, "classification")
    assert found.classes.tolist() == [1, 0, 2]
    np.testing.assert_allclose(found.scores, [0.7, 0.2, 0.1], rtol=1e-5)


@pytest.mark.parametrize(("names", "index"), [(["background", "face"], 1), (["face"], 0)])
def test_boxes_lose_the_background_and_their_weaker_twins(names, index):
    boxes = [[0.1, 0.1, 0.5, 0.5], [0.1, 0.1, 0.5, 0.52], [0.6, 0.6, 0.9, 0.9]]
    found = decoded({"a": [[[0.3, 0.7], [0.1, 0.9], [0.99, 0.01]]], "b": [boxes]}, classes=names)
    assert found.classes.tolist() == [index]
    np.testing.assert_allclose(found.boxes, [[20, 10, 100, 52]], rtol=1e-5)


def test_detr_has_no_object_last():
    logits = np.log([[0.1, 0.1, 0.8], [0.05, 0.9, 0.05]])
    outputs = {"logits": [logits], "pred_boxes": [[[0.5] * 4, [0.5, 0.5, 0.2, 0.4]]]}
    found = decoded(outputs, decoder="detr", classes=["a", "b"])
    assert found.classes.tolist() == [1]
    np.testing.assert_allclose(found.boxes, [[80, 30, 120, 70]], rtol=1e-5)


def test_ssd_agrees_with_the_shipped_decoder_graph():
    graph = runpy.run_path(str(REPOSITORY / "recipes/models/ssd_decoder.py"))["decoder"](3)
    random = np.random.default_rng(0)
    raw = {"offsets": random.normal(size=(1, 4, 8732)), "logits": np.zeros((1, 3, 8732))}
    raw["logits"][0, 0] = 9
    raw["logits"][0, 1:, random.integers(8732, size=20)] = random.uniform(0, 14, (20, 2))
    raw = {name: value.astype(np.float32) for name, value in raw.items()}
    boxes, scores = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, raw)
    ours = decoded(raw, decoder="ssd", classes=["a", "b"])
    theirs = decoded({"boxes": boxes, "scores": scores}, classes=["a", "b"], args={"iou": 0.5})
    assert len(ours.classes) > 5 and ours.classes.tolist() == theirs.classes.tolist()
    np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=1e-3)


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)])
def test_masks_are_enlarged_before_they_are_compared(axes):
    planes = np.zeros((3, 4, 8))
    planes[1, :, :2], planes[2, :, 2:] = 1, 1
    found = decoded({"y": [planes.transpose(axes)]}, "segmentation", (16, 32))
    assert found.classes.tolist() == [2, 1] and found.scores.tolist() == [0.75, 0.25]


def test_a_heatmap_gives_its_hottest_cell():
    heatmaps = np.zeros((2, 10, 20))
    heatmaps[0, 2, 3], heatmaps[1, 7, 15] = 0.9, 0.5
    np.testing.assert_allclose(
        decoded({"y": [heatmaps]}, "pose").keypoints, [[[35, 25, 0.9], [155, 75, 0.5]]]
    )


def test_a_users_function_gives_shares_of_the_input():
    def function(outputs, shift):
        return {"boxes": outputs["y"], "scores": [0.3, 0.8], "classes": [shift, 0]}

    found = decoded(
        {"y": [[0, 0, 1, 1], [0, 0, 0.5, 0.5]]}, function=function, decoder="f:f", args={"shift": 2}
    )
    assert found.classes.tolist() == [0, 2] and found.boxes[0].tolist() == [0, 0, 100, 50]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kind": "classification", "classes": ["a", "b"]}, "names 2 classes, and the model scores 3"),
        ({}, r"the model gives y \[1, 3\]"),
        ({"decoder": "softmax"}, "is for classification"),
        ({"args": {"io": 1}}, "Closest: iou"),
        ({"decoder": "f:f", "function": dict}, "must return a dict of arrays: boxes"),
    ],
)
def test_a_task_that_does_not_fit_says_why(given, message):
    with pytest.raises(BuildError, match=message):
        decoded({"y": [[1, 2, 3]]}, **given)


def test_suppression_in_blocks_is_that_of_one_box_at_a_time():
    random = np.random.default_rng(0)
    boxes = arithmetic.corners(random.uniform(10, 60, (700, 4)))
    scores, classes = random.random(700), random.integers(2, size=700)
    beats, kept = (arithmetic.overlaps(boxes, boxes) > 0.5) & (classes[:, None] == classes), []
    for index in np.argsort(-scores):
        kept += [] if beats[index, kept].any() else [index]
    assert arithmetic.suppress(boxes, scores, classes, 0.5).tolist() == kept
