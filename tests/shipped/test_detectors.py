"""The shipped detectors, against their authors' own figures."""

import csv
import runpy

import numpy as np
import onnxruntime
import openvino
import pytest
import torch
from PIL import Image
from projects import REPOSITORY

from modelbuild.sources.torch import checkpoint

FACE = (0.351, 0.120, 0.523, 0.340)


def ssd300():
    return runpy.run_path(str(REPOSITORY / "recipes/models/ssd300.py"))["ssd300"]()


def test_ssd300_has_as_many_parameters_as_nvidias():
    with torch.device("meta"):
        model = ssd300()
    assert sum(parameter.numel() for parameter in model.parameters()) == 22_894_902


def test_a_checkpoint_of_nvidias_names_and_shapes_loads_strictly(shared, tmp_path):
    with (shared / "cases/ssd300_parameters.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) == 289
    state = {
        row["name"]: torch.tensor(float(index)).expand([int(size) for size in row["shape"].split("x")])
        for index, row in enumerate(rows)
    }
    torch.save({"epoch": 65, "label_map": {1: "person"}, "model": state}, tmp_path / "nvidia.pt")
    model = ssd300()
    checkpoint.load(model, tmp_path / "nvidia.pt")
    loaded = {name: value for name, value in model.state_dict().items() if value.ndim}
    assert loaded.keys() == state.keys()
    assert all(torch.equal(loaded[name], state[name]) for name in state)


@pytest.mark.slow
def test_ultraface_finds_the_face_in_raw_bgr_bytes(project, shared):
    project.example("ultraface_myriad")
    project.cli("cache", "add", shared / "cases/ultraface/version-RFB-320.onnx").ok()
    project.build("ultraface_myriad", "--offline").ok()
    rgb = np.asarray(Image.open(shared / "cases/ultraface/astronaut_320x240.png").convert("RGB"))
    sent = {"input": np.ascontiguousarray(rgb[None, :, :, ::-1].transpose(0, 3, 1, 2))}

    onnx_file = project.artifact("ultraface_myriad", "ultraface_myriad.onnx")
    of_onnx = onnxruntime.InferenceSession(onnx_file).run(["scores", "boxes"], sent)
    of_ir = openvino.Core().compile_model(onnx_file.with_suffix(".xml"), "CPU")(sent)
    for scores, boxes in (of_onnx, (of_ir["scores"], of_ir["boxes"])):
        best = scores[0, :, 1].argmax()
        assert scores[0, best, 1] > 0.999
        np.testing.assert_allclose(boxes[0, best], FACE, atol=0.005)

    original = onnxruntime.InferenceSession(shared / "cases/ultraface/version-RFB-320.onnx")
    (scores,) = original.run(["scores"], {"input": (rgb[None].transpose(0, 3, 1, 2) - np.float32(127)) / 128})
    np.testing.assert_allclose(of_onnx[0], scores, atol=1e-4)
    assert onnx_file.with_suffix(".blob").exists()
