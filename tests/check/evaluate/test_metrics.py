"""Each metric, on predictions whose score can be worked out by hand."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from rectangles import picture, predictor, yolo_dataset

from modelbuild.api.errors import BuildError
from modelbuild.check.evaluate.score import score

BOX = [0.25, 0.25, 0.75, 0.75]


def scripted(kind, *answers):
    """A model that gives one of `answers` for each image, in the form of a user's decoder."""
    rest = iter(answers)
    return predictor(lambda inputs: {}, kind=kind, decoder="f:f", function=lambda outputs: next(rest))


def labelled(read, kind, *lines):
    file = yolo_dataset(Path("set"), len(lines))
    for number, line in enumerate(lines):
        Path(f"set/labels/val/{number}.txt").write_text(line)
    return read(file, kind)[0]


def test_map_counts_a_loose_box_and_a_false_one(read):
    dataset = labelled(read, "detection", "0 .5 .5 .5 .5", "1 .5 .5 .5 .5", "")
    loose = [0.25, 0.25, 0.75, 0.25 + 0.5 * 0.72]
    model = scripted(
        "detection",
        {"boxes": [loose], "scores": [0.9], "classes": [0]},
        {"boxes": [BOX], "scores": [0.01], "classes": [1]},
        {"boxes": [BOX], "scores": [0.5], "classes": [1]},
    )
    # Class 0 is found at five of ten thresholds. Class 1 is found at each, after a false box.
    assert score(model, dataset) == {"map50": 0.75, "map50_95": 0.5}


def test_a_model_that_finds_nothing_scores_zero(read):
    model = scripted("detection", {"boxes": [], "scores": [], "classes": []})
    assert score(model, labelled(read, "detection", "0 .5 .5 .5 .5")) == {"map50": 0, "map50_95": 0}


def test_masks_are_scored_beside_their_boxes(read):
    dataset = labelled(read, "instances", "0 .25 .25 .75 .25 .75 .75 .25 .75", "")
    mask = np.zeros((1, 64, 64))
    mask[:, :, :39] = 1  # 23 of the box's 32 columns
    nothing = {"boxes": [], "scores": [], "classes": [], "masks": []}
    model = scripted("instances", {"boxes": [BOX], "scores": [0.9], "classes": [0], "masks": mask}, nothing)
    assert score(model, dataset) == {"map50": 1, "map50_95": 1, "mask_map50": 1, "mask_map50_95": 0.5}


def test_keypoints_are_scored_beside_their_boxes(read):
    dataset = labelled(read, "pose", "0 .5 .5 .5 .5 .3 .3 2 .6 .6 2", "1 .5 .5 .5 .5 .3 .3 2 .3 .3 2")

    def pose(index, points):
        return {"boxes": [BOX], "scores": [0.9], "classes": [index], "keypoints": [points]}

    model = scripted("pose", pose(0, [[0.3, 0.3, 1], [0.6, 0.6, 1]]), pose(1, [[1, 1, 1]] * 2))
    assert score(model, dataset) == {"map50": 1, "map50_95": 1, "pose_map50": 0.5, "pose_map50_95": 0.5}
    with pytest.raises(BuildError, match="gives 3 keypoints, and a label has 2"):
        score(scripted("pose", pose(0, [[1, 1, 1]] * 3)), dataset)


def test_top1_and_top5(read):
    for name in ("blue", "red"):
        Path("set", name).mkdir(parents=True)
        picture({}).save(f"set/{name}/0.png")
    model = scripted("classification", *[{"scores": [0.5, 0.3, 0.2]}] * 2)
    assert score(model, read("set", "classification")[0]) == {"top1": 0.5, "top5": 1}


def test_miou_leaves_out_unlabelled_pixels_and_absent_classes(read):
    for part in ("images", "masks"):
        Path("set", part).mkdir(parents=True)
    picture({}, (4, 4)).save("set/images/0.jpg")
    Image.fromarray(np.array([[0, 1, 1, 255]] * 4, np.uint8)).save("set/masks/0.png")
    model = scripted("segmentation", {"class_map": [[0, 0, 1, 1]] * 4})
    assert score(model, read("set", "segmentation")[0]) == {"miou": 0.5}


def test_a_damaged_image_is_named(read):
    dataset = labelled(read, "detection", "0 .5 .5 .5 .5")
    Path("set/images/val/0.png").write_bytes(b"\x89PNG")
    with pytest.raises(BuildError, match=r"0\.png is not an image"):
        score(scripted("detection"), dataset)
