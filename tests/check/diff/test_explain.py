import subprocess
import sys

import onnx
import pytest

from modelbuild.check.diff.explain import first_divergence, layer_errors
from modelbuild.check.verify import compare, seeded
from modelbuild.graph.run import Session


def verify(reference, artifact):
    compare.check(Session(artifact), seeded.of_model(onnx.load(reference)), compare.FP32, "the artifact")


def test_a_mismatch_names_the_first_layer_that_diverges(network):
    a, b = network("a.onnx"), network("b.onnx", noise={"w3": 0.01})
    model = onnx.load(b)
    with pytest.raises(compare.Mismatch) as raised, first_divergence(a, model):
        verify(a, b)
    before, after = str(raised.value).splitlines()
    assert before.startswith('the artifact changes the output "scores"')
    assert after.startswith('The first layer that diverges is "conv3" (Conv)')
    assert model == onnx.load(b)


def test_a_comparison_that_fails_leaves_the_mismatch_as_it_was(network, tmp_path):
    a, b = network("a.onnx"), network("b.onnx", noise={"w3": 0.01})
    with pytest.raises(compare.Mismatch, match=r"is allowed\.$"), first_divergence(a, tmp_path / "gone.onnx"):
        verify(a, b)


def test_a_verification_that_passes_loads_nothing():
    program = """
import sys
from modelbuild.check.diff.explain import first_divergence
with first_divergence(None, None):
    pass
sys.exit(bool({"numpy", "onnx", "modelbuild.check.diff.comparison"} & set(sys.modules)))"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_layer_errors_go_by_the_names_of_the_reference(network):
    a, b = network("a.onnx"), network("b.onnx", noise={"w2": 0.01}, edits={"relu": "other"})
    layers = layer_errors(a, b, seeded.of_model(onnx.load(a))[0].inputs)
    assert [layer["name"] for layer in layers[:4]] == ["conv1", "relu1", "conv2", "relu2"]
    assert [layer["error"] > 0 for layer in layers[:4]] == [False, False, True, True]


def test_a_build_that_fails_its_verification_names_the_layer(project):
    text = """<ir_version: 8, opset_import: ["": 13]> g (float[64] x) => (float[64] y)
        <float up = {3000.7}, float down = {2998}> {
        soft = Tanh(x)  shifted = Add(soft, up)  rest = Sub(shifted, down)  y = Sin(rest) }"""
    project.onnx("recipes/net.onnx", text)
    project.write("recipes/net.yaml", "source: {onnx: net.onnx}\ntargets: {onnx: {precision: fp16}}\n")
    project.build().fails('The first layer that diverges is "rest" (Sub)')
