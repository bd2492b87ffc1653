"""An archive's heads against the blob's outputs."""

import io
import json
import tarfile

import depthai
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.api.port import Port
from modelbuild.targets.myriad import heads

PAIRS = [[10, 13], [16, 30], [33.5, 23]]
TWO = {"classes": ["cat", "dog"], "n_classes": 2}


def grids(channels, count=3):
    return {f"output{n + 1}_yolov6r2": [1, channels, 8 >> n, 8 >> n] for n in range(count)}


def check(parser, shapes, metadata):
    outputs = [Port(name, "float16", shape) for name, shape in shapes.items()]
    return heads.check([{"parser": parser, "outputs": [*shapes], "metadata": metadata}], outputs, ("heads",))


@pytest.mark.parametrize(
    ("parser", "shapes", "metadata"),
    [
        ("YOLO", grids(7), TWO | {"subtype": "yolov8", "yolo_outputs": [*grids(7)], "conf_threshold": 0.5}),
        ("YOLO", grids(21), TWO | {"subtype": "YOLOv5", "anchors": [PAIRS] * 3}),
        ("YOLO", grids(7, 2), {"n_classes": 2.0, "strides": [16, 32]}),
        ("YOLOExtendedParser", {"output_yolo26": [1, 300, 7]}, TWO | {"subtype": "yolo26"}),
        ("SSD", {"detections": [1, 1, 100, 7]}, TWO),
        ("ClassificationParser", {"logits": [1, 2, 1, 1]}, TWO | {"is_softmax": False}),
        ("SegmentationParser", {"mask": [1, 3, 8, 8]}, TWO),
        ("SegmentationParser", {"mask": [1, 1, 8, 8]}, TWO | {"classes_in_one_layer": True}),
    ],
)
def test_a_head_that_fits_gets_no_warning(parser, shapes, metadata):
    assert check(parser, shapes, metadata) == []


@pytest.mark.parametrize(
    ("parser", "shapes", "metadata", "message", "field"),
    [
        ("YOLO", {"output0": [1, 6, 84]}, TWO, 'only outputs with "yolo"', "outputs"),
        ("YOLO", {"yolo": [1, 7, 84]}, TWO, "cannot decode yolo", "outputs"),
        ("YOLO", grids(85), TWO, "with 2 classes, the YOLO parser reads 7 channels", "classes"),
        ("YOLO", grids(7), TWO | {"anchors": [PAIRS] * 3}, "3 anchors.* 21 channels", "classes"),
        ("YOLO", grids(21), TWO | {"anchors": [10, 13, 16, 30]}, "width, height", "anchors"),
        ("YOLO", grids(21), TWO | {"subtype": "yolov5"}, "each of the 3 YOLO outputs, and has 0", "anchors"),
        ("YOLO", grids(7), TWO | {"strides": [8]}, "and has 1", "strides"),
        ("YOLO", grids(7), TWO | {"yolo_outputs": ["output1_yolo"]}, "Closest: output1_", "yolo_outputs"),
        ("YOLO", grids(7), TWO | {"n_classes": 3}, "2 classes are named", "n_classes"),
        ("SSD", {"boxes": [1, 4, 8736], "scores": [1, 81, 8736]}, {}, "rows of 7", "outputs"),
        ("ClassificationParser", {"logits": [1, 1000]}, TWO, "holds 1000 scores", "classes"),
        ("ClassificationParser", {"a": [1, 2], "b": [1, 2]}, TWO, "reads one output", "outputs"),
        ("SegmentationParser", {"mask": [1, 21, 8, 8]}, TWO, "has 2 classes", "classes"),
    ],
)
def test_a_head_that_cannot_work_is_an_error(parser, shapes, metadata, message, field):
    with pytest.raises(BuildError, match=message) as raised:
        check(parser, shapes, metadata)
    assert (raised.value.key[:2], raised.value.key[-1]) == (("heads", 0), field)


@pytest.mark.parametrize(
    ("parser", "shapes", "metadata", "message"),
    [
        ("ClasificationParser", {"y": [1, 2]}, TWO, "Closest: ClassificationParser"),
        ("YOLO", grids(7), TWO | {"conf_treshold": 0.5}, "Closest: conf_threshold"),
        ("YOLO", grids(7), TWO | {"conf_threshold": 50}, "from 0 to 1"),
        ("YOLO", grids(7), TWO | {"subtype": "yolo8"}, "Closest: yolov8"),
        ("YOLO", grids(7), {}, "needs the number of classes"),
        ("YOLO", grids(7, 2), TWO, "Give `strides`"),
    ],
)
def test_what_is_not_known_is_a_warning(parser, shapes, metadata, message):
    (warning,) = check(parser, shapes, metadata)
    assert message in warning


def test_both_kinds_of_detection_head_are_refused():
    with pytest.raises(BuildError, match="both a YOLO head and an SSD head"):
        heads.check([{"parser": "YOLO"}, {"parser": "SSD"}], [])


@pytest.mark.parametrize(
    "metadata",
    [{"anchors": [1, 2]}, {"anchors": PAIRS}, {"is_softmax": "no"}, {"classes": [1]}, {"subtype": 8}],
)
def test_a_type_that_depthai_cannot_open_is_refused(metadata, tmp_path):
    def open_(metadata):
        head = {"parser": "Custom", "metadata": metadata}
        model = {"metadata": {"name": "n", "path": "n.dlc"}, "inputs": [], "outputs": [], "heads": [head]}
        with tarfile.open(tmp_path / "n.tar", "w") as archive:
            for name, data in {"config.json": json.dumps({"model": model}).encode(), "n.dlc": b"x"}.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        return depthai.NNArchive(tmp_path / "n.tar")

    open_({})
    with pytest.raises(RuntimeError, match="type must be"):
        open_(metadata)
    with pytest.raises(BuildError, match="DepthAI cannot read"):
        check("Custom", {}, metadata)
