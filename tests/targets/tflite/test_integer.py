"""`io`: a file with no float tensor, judged by TFLite Micro's own interpreter and by the schema's reader."""

import numpy as np
import pytest
import vendors
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from modelbuild.api.errors import BuildError
from modelbuild.cli.report.snippet import snippets
from modelbuild.graph.model import OnnxModel

micro = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
pytestmark = pytest.mark.slow

LAYERS = """(float[1,3,8,8] x) => (float[1,4,8,8] y, float[1,16,4] z, float[1,4,8] t)
    <int64[3] rows = {1, 4, 16}, int64[3] repeats = {1, 1, 2}, float[4] scales = {1, 1, 2, 2},
     float two = {2}> {
    a = Conv<pads = [1, 1, 1, 1]>(x, w) b = LeakyRelu(a)
    c = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(b)
    d = Resize<mode = "linear">(c, , scales) e = Exp(d) f = HardSigmoid(a) g = Neg(f) y = Add(e, g)
    h = Reshape(c, rows) i = Transpose<perm = [0, 2, 1]>(h) j = LayerNormalization(i, gain)
    k = MatMul(j, h) l = Softmax(k)
    z = MatMul(l, j) m = MatMul(h, j) n = Div(m, two) t = Tile(n, repeats) }"""
DETECTOR = """(float[1,3,8,8] x) => (float[1,8,8,8] y) <float wide = {640}> {
    a = Conv(x, w) b = Conv(x, v) boxes = Mul(a, wide) scores = Sigmoid(b)
    y = Concat<axis = 1>(boxes, scores) }"""


def in_micro(content, ports, inputs):
    """Real values in and out, by the scales that the manifest gives."""
    graph = schema.ModelT.InitFromPackedBuf(content).subgraphs[0]
    assert schema.TensorType.FLOAT32 not in {tensor.type for tensor in graph.tensors}
    interpreter = micro.Interpreter.from_bytes(content, arena_size=2**23)
    for index, port in enumerate(ports["inputs"]):
        limits, steps = (
            np.iinfo(port["dtype"]),
            np.rint(inputs[port["name"]] / port["scale"]) + port["zero_point"],
        )
        interpreter.set_input(steps.clip(limits.min, limits.max).astype(port["dtype"]), index)
    interpreter.invoke()
    outputs = {}
    for index, port in enumerate(ports["outputs"]):
        value, axis = interpreter.get_output(index), port.get("axis", 0)
        assert value.dtype == port["dtype"]
        outputs[port["name"]] = (np.moveaxis(value, axis, -1) * 1.0 - port["zero_point"]) * port["scale"]
        outputs[port["name"]] = np.moveaxis(outputs[port["name"]], -1, axis)
    return outputs


def test_layers_that_the_quantizer_passes_over_run_in_integers_and_have_their_versions(network):
    net = network(LAYERS, 17, w=(4, 3, 3, 3), gain=np.ones(4))
    built, sample = net.tflite(io="int8"), net.samples[0]
    content = built.content["model.tflite"]
    for name, value in in_micro(content, built.result.facts["target"], sample.inputs).items():
        assert vendors.snr(value, sample.outputs[name]) > 20, name
    codes = schema.ModelT.InitFromPackedBuf(content).operatorCodes
    versions, kinds = {code.builtinCode: code.version for code in codes}, schema.BuiltinOperator
    assert [versions[kind] for kind in (kinds.CONV_2D, kinds.SOFTMAX, kinds.RESIZE_BILINEAR)] == [3, 2, 3]


def test_scores_that_are_joined_to_boxes_keep_a_scale_of_their_own(network):
    net = network(DETECTOR, w=(4, 3, 1, 1), v=(4, 3, 1, 1))
    built, sample = net.tflite(io="uint8"), net.samples[0]
    y = in_micro(built.content["model.tflite"], built.result.facts["target"], sample.inputs)["y"]
    for part in (np.s_[:, :4], np.s_[:, 4:]):
        assert vendors.snr(y[part], sample.outputs["y"][part]) > 25


def test_a_node_with_no_integer_kernel_is_named(network):
    net = network("(float[1,8] x) => (float[1,8] y) { a = Sigmoid(x) [power] y = Pow(a, x) }")
    with pytest.raises(BuildError, match=r'"y" \(POW\) cannot be computed in INT8.*`extract`'):
        net.tflite(io="int8")


def test_a_feed_of_bytes_is_held_exactly_and_the_snippet_quantizes_it(project, monkeypatch):
    vendors.add_network(project)
    project.write("recipes/net.yaml", "extends: _net.yaml\ntargets: {onnx: {}, tflite: {io: int8}}")
    project.build().ok()
    manifest, file = project.manifest("net"), project.artifact("net", "net.tflite")
    ports = manifest["targets"]["tflite"]
    assert [ports["inputs"][0][key] for key in ("dtype", "scale", "zero_point")] == ["int8", 1, -128]
    pixels = np.load(project.root / "recipes/samples/0.npy")
    expected = OnnxModel(file.with_suffix(".onnx")).run({"image": pixels[None]})["features"]
    assert vendors.snr(in_micro(file.read_bytes(), ports, {"image": pixels[None]})["features"], expected) > 25

    monkeypatch.chdir(file.parent)
    Image.fromarray(pixels[..., ::-1]).save("photo.jpg", "PNG")
    exec(snippets(manifest)["net.tflite"], scope := {})
    assert (scope["inputs"]["image"] == pixels.astype(int) - 128).all()
