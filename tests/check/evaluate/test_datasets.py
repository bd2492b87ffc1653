"""Datasets as people have them give the same labels as clean ones, or a message."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from rectangles import NAMES, coco_dataset, picture, scenes, yolo_dataset

from modelbuild.api.errors import BuildError
from modelbuild.check.evaluate import names

COUNT = 4


def labels(dataset):
    return [
        {
            one["class"]: (np.array(one["box"]) * (128, 96, 128, 96)).round().tolist()
            for one in entry["objects"]
        }
        for entry in dataset
        if dataset.path(entry["image"]).is_file()
    ]


@pytest.fixture
def yolo(read):
    return yolo_dataset(Path("sets/site"), COUNT)


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


@pytest.mark.parametrize(
    "head",
    [
        "val: images/val",
        "path: .\nval: [images/val]",
        "path: sets/site\nval: images/val",
        "path: ../site\nval: images\\val",
        "path: {here}/sets/site\nval: images/val",
        "path: /home/another/site\nval: images/val",
        "val: {here}/sets/site/images/val",
        "train: ../gone\nval: ../images/val",
        "val: val.txt",
        "val:\ntest: images/val",
    ],
)
def test_data_yaml_names_its_images_in_many_ways(read, yolo, head):
    Path("sets/site/val.txt").write_text("".join(f"./images/val/{n}.png\r\n" for n in range(COUNT)) + "\n")
    edit(yolo, "val: images/val", head.format(here=Path.cwd()))
    assert labels(read(yolo)[0]) == list(scenes(COUNT))


def test_strays_upper_case_and_windows_text_change_nothing(read, yolo):
    images, texts = (yolo.parent / part / "val" for part in ("images", "labels"))
    (images / "1.png").rename(images / "1.PNG")
    for stray in (images / "Thumbs.db", images / "._0.png", images / "notes.txt", texts / "classes.txt"):
        stray.write_text("red\n")
    (texts / f"{COUNT - 1}.txt").unlink()
    for file in (yolo, texts / "0.txt"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b" \r\n\r\n"))
    assert labels(read(yolo.parent)[0]) == list(scenes(COUNT))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("3 .5 .5 .1 .1", "0.txt, line 1: there is no class 3"),
        ("0 64 48 10 10", "not pixels"),
        ("0 0,5 0,5 0,1 0,1", "should be numbers"),
        ("0 .5 .5 .1", "neither a box nor a polygon"),
    ],
)
def test_a_wrong_label_is_named_with_its_line(read, yolo, line, message):
    Path("sets/site/labels/val/0.txt").write_text(line)
    with pytest.raises(BuildError, match=message):
        read(yolo)


def test_labels_that_are_lost_are_not_taken_for_empty_images(read, yolo):
    texts = Path("sets/site/labels/val")
    for file in list(texts.iterdir()):
        file.rename(file.with_stem(f"old_{file.stem}"))
    with pytest.raises(BuildError, match="none of the dataset's 4 images has a label"):
        read(yolo)
    shutil.rmtree(texts)
    with pytest.raises(BuildError, match="there is no folder"):
        read(yolo)


def test_coco_categories_go_by_name_and_an_unused_parent_is_ignored(read):
    file = coco_dataset(Path("coco"), COUNT)
    data = json.loads(file.read_text())
    data["categories"].append({"id": 0, "name": "shapes"})
    data["images"][0]["file_name"] = "C:\\data\\images\\0.png"
    data["images"][0] |= {"width": "128", "height": 96.0}
    file.write_text(json.dumps(data))
    assert labels(read(file)[0]) == list(scenes(COUNT))
    file.write_text(json.dumps(data).replace('"128"', "NaN"))
    with pytest.raises(BuildError, match="NaN stands where a number should"):
        read(file)
    file.write_text(json.dumps(data))
    Path("coco/images/1.png").unlink()
    with pytest.raises(BuildError, match=r"the image 1\.png is not there"):
        read(file)


def test_a_limit_is_spread_over_a_folder_for_each_class(read):
    for name in ("blue", "red"):
        Path("set/val", name).mkdir(parents=True)
        for number in range(3):
            picture({}, (4, 4)).save(f"set/val/{name}/{number}.jpeg")
    Path("set/train").mkdir()
    dataset, result = read("set", "classification", limit=4)
    assert [entry["class"] for entry in dataset] == [2, 2, 0, 0]
    assert result.summary == "4 of 6 images"


@pytest.mark.parametrize(
    ("dataset", "model", "indices", "warns"),
    [
        (["Blue", "red"], NAMES, [2, 0], False),
        (["cafe\u0301"], ["tea", "caf\u00e9"], [1], False),
        (["tench"], ["goldfish", "tench, Tinca tinca"], [1], False),
        (["0", "10", "2"], list("abcdefghijk"), [0, 10, 2], False),
        (["rot", "green", "blue"], NAMES, [0, 1, 2], True),
        (["n01"], ["background", "face"], [1], True),
    ],
)
def test_classes_match_by_name_or_else_by_order(dataset, model, indices, warns):
    found, warning = names.match(dataset, model)
    assert (found, bool(warning)) == (indices, warns)


@pytest.mark.parametrize(
    "dataset", [["red", "pink"], [*NAMES, "pink"], ["green", "pink", "blue"], ["pink", "a", "b"]]
)
def test_classes_that_do_not_fit_are_an_error(dataset):
    with pytest.raises(BuildError, match="which lack pink"):
        names.match(dataset, NAMES)
