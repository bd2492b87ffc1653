"""The targets through the real `doit` and `modelbuild`."""

import importlib.util

import depthai
import numpy as np
import onnx
import openvino
import pytest
from PIL import Image

HEADER = '<ir_version: 8, opset_import: ["": 13]>'
NET = f"{HEADER} g (float[1,3,8,12] image) => (float[1,3,8,12] y) {{ a = Abs(image)  y = Sigmoid(a) }}"
RECIPE = """
    source: {onnx: net.onnx}
    preprocess:
      image: {feed: {color: BGR, dtype: uint8}, model: {color: RGB}, mean: [1, 2, 3], std: 100}
    targets:
      myriad: {shaves: 4, keep_ir: true}
"""


@pytest.mark.slow
def test_only_new_shaves_compile_again(project):
    project.onnx("recipes/net.onnx", NET)
    project.write("recipes/net.yaml", RECIPE)
    assert "not on a device" in project.build("net").ok().out
    assert project.artifact("net", "net.myriad.bin").is_file()
    target = project.manifest("net")["targets"]["myriad"]
    assert (target["verified"], target["outputs"][0]["dtype"]) == ("emulated", "float16")
    assert target["cost"]["device_memory"] > project.artifact("net", "net.blob").stat().st_size
    assert "float16" in project.artifact("net", "report.html").read_text()

    project.edit("recipes/net.yaml", "shaves: 4", "shaves: 6")
    assert project.build("net").ok().built == {"net:myriad", "net:myriad-verify"}

    (project.root / "recipes/net.yaml").rename(project.root / "recipes/pets.yaml")
    project.write("recipes/labels.txt", "cat\r\ndog\r\n\r\n")
    project.edit(
        "recipes/pets.yaml",
        "keep_ir: true",
        "keep_ir: true, archive: {heads: [{parser: P, classes: labels.txt}]}",
    )
    assert project.build("pets").ok().built == {"pets:archive"}
    archive = depthai.NNArchive(project.artifact("pets", "pets.rvc2.tar.xz"))
    assert archive.getBlob().numShaves == 6
    assert archive.getConfigV1().model.heads[0].metadata.classes == ["cat", "dog"]


@pytest.mark.slow
def test_a_rejected_operator_fails_the_build_and_reduce_isolates_it(project):
    graph = 'g (float[2,6,6] x) => (float[2] y) { r = Relu(x)  ["volume"] d = Det(r)  y = Neg(d) }'
    project.onnx("recipes/net.onnx", HEADER + graph)
    project.write("recipes/net.yaml", "source: {onnx: net.onnx}\ntargets: {onnx: {}, myriad: {}}")
    run = project.build("net").fails("recipes/net.yaml:2", 'Det "volume"')
    assert run.status["net:myriad"] == "failed"
    assert not project.artifacts()

    assert "1 Det" in project.cli("reduce", "net", "-o", "small.onnx").ok().out
    assert [node.name for node in onnx.load(project.root / "small.onnx").graph.node] == ["volume"]
    project.cli("reduce", "net", "-o", "none.onnx", "--target", "onnx").fails("nothing to reduce")


def photograph(shared, size):
    """The astronaut, as planar BGR bytes."""
    image = Image.open(shared / "cases/ultraface/astronaut_320x240.png").convert("RGB")
    return (
        np.asarray(image.resize((size, size), Image.BILINEAR))[None, ..., ::-1].transpose(0, 3, 1, 2).copy()
    )


def run_ir(project, name, pixels):
    xml = project.artifact(name, f"{name}.xml")
    return openvino.compile_model(xml, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})({"image": pixels})


@pytest.mark.slow
def test_resnet18_knows_an_orange_ball_from_raw_bgr_bytes(project):
    project.example("resnet18_myriad")
    project.build("resnet18_myriad").ok()
    archive = depthai.NNArchive(project.artifact("resnet18_myriad", "resnet18_myriad.rvc2.tar.xz"))
    assert archive.getInputSize() == (224, 224)
    assert project.manifest("resnet18_myriad")["steps"]["fp16"]["facts"]["error"] < 0.01

    rows, columns = np.mgrid[-1:1:224j, -1:1:224j]
    shade = np.sqrt(np.clip(1 - (rows**2 + columns**2) / 0.6, 0, 1))
    ball = np.where(shade > 0, np.array([10, 130, 255])[:, None, None] * (0.6 + 0.4 * shade), 255)
    logits = run_ir(project, "resnet18_myriad", ball[None].astype("uint8"))["logits"][0]
    swapped = run_ir(project, "resnet18_myriad", ball[None, ::-1].astype("uint8"))["logits"][0]
    ping_pong_ball = 722
    assert logits.argmax() == ping_pong_ball
    assert logits[ping_pong_ball] > swapped[ping_pong_ball] + 1  # such balls are orange, and never blue


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="needs modelbuild[detr]")
def test_detr_finds_the_astronaut_in_the_2021_ir(project, shared):
    project.example("detr_myriad")
    project.build("detr_myriad").ok()
    results = run_ir(project, "detr_myriad", photograph(shared, 320))
    person = results["scores"][0, :, 1]
    assert person.max() > 0.98
    np.testing.assert_allclose(results["boxes"][0, person.argmax()], [0.37, 0.52, 0.69, 0.95], atol=0.02)
    assert depthai.OpenVINO.Blob(project.artifact("detr_myriad", "detr_myriad.blob")).numShaves == 6


@pytest.mark.slow
def test_reduce_finds_an_artifacts_recipe_by_its_manifest(project):
    project.onnx("recipes/net.onnx", NET)
    project.write("recipes/net.yaml", "source: {onnx: net.onnx}\ntargets: {myriad: {archive: true}}")
    project.build("net").ok()
    project.edit("recipes/net.yaml", "archive: true", "archive: true, legalize: false")
    assert "1 Abs" in project.cli("reduce", "artifacts/net/net.rvc2.tar.xz", "-o", "small.onnx").ok().out
    project.cli("reduce", "small.onnx", "-o", "smaller.onnx").fails("no manifest beside small.onnx")
