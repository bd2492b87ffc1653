"""Through the real `doit`, pnnx and ncnn."""

import json
import subprocess

import numpy as np
import onnx
import pytest
import vendors
from PIL import Image

from modelbuild.cli.report.snippet import snippets
from modelbuild.engine.toolchains.catalog import Toolchain
from modelbuild.graph.model import OnnxModel

pytestmark = pytest.mark.slow


def test_a_feed_of_bytes_gives_a_pair_of_files_that_every_command_opens(project):
    vendors.add_network(project)
    project.write("recipes/net.yaml", "extends: _net.yaml\ntargets: {onnx: {}, ncnn: {precision: fp32}}")
    assert "executed by ncnn" in project.build("net").ok().out
    manifest = project.manifest("net")
    target = manifest["targets"]["ncnn"]
    assert (target["verified"], target["files"]) == ("executed", ["net.ncnn.param", "net.ncnn.bin"])
    ports = [(port["name"], port["dtype"], port["shape"]) for port in target["inputs"] + target["outputs"]]
    assert ports == [
        ("image", "float32", [16, 16, 3]),
        ("features", "float32", [8, 8, 8]),
        ("scores", "float32", [8]),
    ]
    assert not list(project.root.glob("recipes/*pnnx*"))
    assert "byte for byte." in project.cli("reproduce", "net").ok().out

    file, source = project.artifact("net", "net.ncnn.param"), project.artifact("net", "net.onnx")
    assert "Convolution" in project.cli("inspect", file).ok().out
    project.cli("diff", source, file).ok()
    pixels = np.load(project.root / "recipes/samples/0.npy")
    expected = OnnxModel(source).run({"image": pixels[None]})["features"][0]
    Image.fromarray(pixels[..., ::-1]).save(photo := file.with_name("photo.jpg"), "PNG")
    for given in ("recipes/samples/0.npy", photo):
        project.cli("run", "net", given, "--target", "ncnn", "-o", "out.npz").ok()
        assert vendors.snr(np.load(project.root / "out.npz")["features"], expected) > 100

    # The toolchain has ncnn, and this environment has Pillow.
    feeding, running = snippets(manifest)["net.ncnn.param"].split("import ncnn")
    exec(feeding.replace("'photo.jpg'", repr(str(photo))), scope := {})
    inputs = {name: value.tolist() for name, value in scope["inputs"].items()}
    code = f"inputs = {inputs}\nimport ncnn{running}\nprint(outputs['features'].tolist())"
    printed = subprocess.check_output([Toolchain("ncnn").python, "-c", code], cwd=file.parent)
    assert vendors.snr(np.array(json.loads(printed)), expected) > 40


def test_a_node_with_no_layer_is_named_and_reduced_to(project):
    graph = "(float[1,8] x) => (float[1,3] y) <int64[1] k = {3}> "
    graph += "{ a = Relu(x) [best] b, i = TopK(a, k) y = Exp(b) }"
    vendors.add_graph(project, "net", graph, "{ncnn: }")
    project.build().fails('ncnn has no layer for the node "best" (TopK)', "`extract`")
    project.cli("reduce", "net", "-o", "small.onnx").ok()
    assert [node.op_type for node in onnx.load(project.root / "small.onnx").graph.node] == ["TopK"]


def test_ultraface_finds_the_face_in_fp16(project, shared):
    photograph = vendors.add_face(project, shared)
    project.write("recipes/face.yaml", "extends: _face.yaml\ntargets: {ncnn: }")
    project.cli("run", "face", photograph, "-o", "out.npz").ok()
    found, pixels = (
        np.load(project.root / "out.npz"),
        np.asarray(Image.open(photograph).convert("RGB"), "float32"),
    )
    source = OnnxModel(shared / "cases/ultraface/version-RFB-320.onnx")
    for name, expected in source.run({"input": (pixels.transpose(2, 0, 1)[None] - 127) / 128}).items():
        assert vendors.snr(found[name], expected[0]) > 50
    assert found["boxes"][found["scores"][:, 1].argmax()] == pytest.approx(
        (0.351, 0.120, 0.523, 0.340), abs=0.01
    )


def test_weights_are_rounded_to_fp16_and_not_cut_off(network):
    layers = " ".join(f"c{n} = Conv(r{n}, w{n}) r{n + 1} = Relu(c{n})" for n in range(16))
    random = np.random.default_rng(0)
    weights = {f"w{n}": random.uniform(0, 1 / 8, (16, 16, 1, 1)) for n in range(16)}
    built = network(f"(float[1,16,4,4] r0) => (float[1,16,4,4] r16) {{ {layers} }}", **weights).target("ncnn")
    assert built.result.verification["error"] < 1e-3
