"""`inspect` on a recipe, and on what it builds."""

import struct

import pytest

NETWORK = """<ir_version: 8, opset_import: ["" : 18]>
net (float[1,3,4,6] image) => (float[1,3,4,6] y) { [act] h = Relu(image) [last] y = Mish(h) }"""


@pytest.fixture
def recipe(project, monkeypatch):
    project.onnx("recipes/net.onnx", NETWORK)
    monkeypatch.chdir(project.root)
    return lambda text: project.write("recipes/net.yaml", f"source: {{onnx: net.onnx}}\n{text}")


def test_a_recipe_is_built_as_far_as_its_graph(project, recipe, described):
    recipe("surgery: [set_opset: 11]\ntargets: {onnx: {}}")
    assert described("net")["operators"] == {"Mul": 1, "Relu": 1, "Softplus": 1, "Tanh": 1}
    assert described("recipes/net.yaml", "--step", "export")["opset"] == 18
    assert not project.artifacts()


def test_failing_surgery_points_to_the_graph_before_it(recipe, cli):
    recipe("surgery: [extract: {outputs: [nowhere]}]\ntargets: {onnx: {}}")
    assert "--step export" in cli("inspect", "net").stderr
    assert "Mish last" in cli("inspect", "net", "--step", "export", "--nodes").stdout
    assert cli("inspect", "nett").stderr.strip().endswith("Closest: net.")


@pytest.mark.slow
def test_blobs_are_read_as_depthai_reads_them(project, recipe, cli, described):
    import depthai

    recipe("targets: {myriad: {shaves: 6, archive: true, keep_ir: true}}")
    project.build("net").ok()
    path = project.artifact("net", "net.blob")
    blob, found = depthai.OpenVINO.Blob(path), described(path)
    assert (found["kind"], found["shaves"], found["stages"]) == ("blob", 6, blob.stageCount)
    assert found["inputs"][0]["shape"] == blob.networkInputs["image"].dims[::-1]
    assert len(described(path, "--nodes")["nodes"]) == blob.stageCount
    assert "cannot start from a compiled" in cli("new", "again", "--from", path).stderr
    superblob = project.write("a.superblob", struct.pack(">Q128x", path.stat().st_size) + path.read_bytes())
    assert depthai.OpenVINO.SuperBlob(str(superblob)).getBlobWithNumShaves(8).stageCount == blob.stageCount
    for file, kind in ((superblob, "superblob"), (project.artifact("net", "net.rvc2.tar.xz"), "archive")):
        assert described(file).items() >= (found | {"kind": kind}).items()
    ir = described(project.artifact("net", "net.myriad.xml"))
    assert (ir["ir_version"], ir["inputs"][0]["name"], ir["outputs"][0]["name"]) == (10, "image", "y")
