import tracemalloc
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Output
from modelbuild.api.target import Upstream
from modelbuild.check.int8.dequantize import to_float
from modelbuild.check.models import open_model
from modelbuild.check.verify import compare, seeded
from modelbuild.graph.run import Session
from modelbuild.targets.tflite.target import TfliteTarget

TFLITE = pytest.param("tflite", marks=pytest.mark.slow)
TARGETS = ["onnx", pytest.param("openvino", marks=pytest.mark.slow), TFLITE]
HEAVY = ("(conv)", "(convolution)", "(conv_2d)", "(gemm)", "(matmul)", "(fully_connected)")

CLASSIFIER = """(uint8[1,8,8,3] "image:0") => (float[1,64] "/head/logits")
    <float mean = {128}, float k = {0.02}> {
    pixels = Cast<to=1>("image:0")
    planar = Transpose<perm=[0,3,1,2]>(pixels)
    centred = Sub(planar, mean)
    scaled = Mul(centred, k)
    conv = Conv<pads=[1,1,1,1]>(scaled, w)
    pooled = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(conv)
    [wave] waved = Sin(pooled)
    flat = Flatten(waved)
    "/head/logits" = Gemm<transB=1>(flat, fc)
}"""
CLASSIFIER_WEIGHTS = {"w": (128, 3, 3, 3), "fc": (64, 2048)}
DETECTOR = """(float[1,64,8] x) => (float[1,64,6] y) <float size = {640}> {
    corners = MatMul(x, a)
    classes = MatMul(x, b)
    shares = Sigmoid(corners)
    boxes = Mul(shares, size)
    scores = Sigmoid(classes)
    y = Concat<axis=2>(boxes, scores)
}"""


def runner(built):
    (path,) = (path for path in built.folder.iterdir() if path.suffix != ".bin")
    return Session(path, optimized=True) if path.suffix == ".onnx" else open_model(path).run


def snr(actual, expected):
    return 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(actual - expected))


@pytest.mark.parametrize("target", TARGETS)
def test_a_classifier_shrinks_keeps_its_ports_and_reports_its_true_noise(network, target):
    net = network(CLASSIFIER, **CLASSIFIER_WEIGHTS)
    built = net.int8(target)
    run, name = runner(built), "/head/logits"
    actual = np.array([run(sample.inputs)[name] for sample in net.samples])
    expected = np.array([sample.outputs[name] for sample in net.samples])
    figures, facts = built.result.verification, built.result.facts

    assert figures["snr_db"] == pytest.approx(snr(actual, expected), abs=0.06)
    assert 15 < figures["snr_db"] < 50
    assert figures["worst_channel_snr_db"] < figures["snr_db"]
    assert sum(map(len, built.content.values())) < 0.3 * net.model.ByteSize()
    assert any("(sin)" in node.lower() for node in facts["float_nodes"])
    assert not any(op in node.lower() for node in facts["float_nodes"] for op in HEAVY)
    assert facts["layers"][-1]["name"] == name
    assert net.int8(target).content == built.content


@pytest.mark.parametrize("target", ["onnx", TFLITE])
def test_scores_joined_to_boxes_are_not_lost(network, target):
    net = network(DETECTOR, a=(8, 4), b=(8, 2))
    built, sample = net.int8(target), net.samples[0]
    assert snr(runner(built)(sample.inputs)["y"][..., 4:], sample.outputs["y"][..., 4:]) > 25
    assert "two ends of the graph were left in float" in built.result.notes[0]


def test_a_lost_channel_fails_the_build_however_good_the_whole_is(network):
    weights = np.random.default_rng(0).normal(size=(8, 6)) * [640, 640, 640, 640, 1, 1]
    net = network("(float[1,64,8] x) => (float[1,64,6] y) {y = MatMul(x, w)}", w=weights)
    with pytest.raises(BuildError, match=r"the channel y\[:,:,[45]\] is lost in noise"):
        net.int8("onnx")
    assert net.int8("onnx", min_snr=0).result.verification["snr_db"] > 25


def test_the_floor_fails_the_build_and_a_layer_is_named(network):
    with pytest.raises(BuildError, match=r'(?s)output "/head/logits" .* below 70 dB.*min_snr.*layer'):
        network(CLASSIFIER, **CLASSIFIER_WEIGHTS).int8("onnx", min_snr=70)


def test_onnxruntime_fuses_every_convolution_and_each_channel_has_a_scale(network, tmp_path):
    graph = """(float[1,3,8,8] x) => (float[1,4,4,4] y) {
        a = Conv(x, w)  r = Relu(a)  b = Conv<pads=[1,1,1,1]>(r, v)  s = Add(b, r)  y = Conv(s, u)
    }"""
    path = (
        network(graph, opset=9, w=(8, 3, 3, 3), v=(8, 8, 3, 3), u=(4, 8, 3, 3)).int8("onnx").folder
        / "model.onnx"
    )
    scales = {tensor.name: tensor.dims for tensor in onnx.load(path).graph.initializer}
    assert (scales["w_scale"], scales["v_scale"], scales["u_scale"]) == ([8], [8], [4])
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(path, options)
    assert [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node].count("QLinearConv") == 3


def test_weights_in_constant_nodes_are_quantized_as_weights(network):
    net = network("(float[1,512] x) => (float[1,64] y) {y = MatMul(x, w)}", w=(512, 64))
    model = net.model
    model.graph.node.insert(
        0, onnx.helper.make_node("Constant", [], ["w"], value=model.graph.initializer.pop())
    )
    assert network(model).int8("onnx").result.facts["size_ratio"] < 0.3


def test_a_model_that_stays_in_float_says_so(network):
    result = network("(float[1,4] x) => (float[1,4] y) {y = Sin(x)}").int8("onnx").result
    assert result.warnings == ["No node could be quantized: the whole model stayed in float."]


def test_int8_needs_samples():
    upstream = Upstream("net", Output("model"), Output("reference"), {}, None, None)
    with pytest.raises(BuildError, match="calibration") as raised:
        TfliteTarget(precision="int8").steps(upstream)
    assert raised.value.key == ("targets", "tflite", "precision")
    assert len(TfliteTarget(precision="int8").steps(replace(upstream, calibration=Output("samples")))) == 2


@pytest.mark.parametrize("target", TARGETS)
def test_calibration_holds_one_sample_at_a_time(network, target):
    graph = "(float[1,3,64,64] x) => (float[1,2,62,62] y) {y = Conv(x, w)}"
    peaks = []
    for count in (2, 10, 100):  # the first run imports the tools
        net = network(graph, calibration=count, w=(2, 3, 3, 3))
        if peaks:
            tracemalloc.start()
        net.int8(target)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 10 * net.samples[0].inputs["x"].nbytes


def test_a_quantized_model_becomes_float_with_its_ports_and_clipping():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 13]>
        g (uint8[8,2] x) => (float[8,2] y, uint8[8,2] z)
        <float s = {0.02}, uint8 mid = {128}, float t = {0.004}, uint8 zero = {0},
         int8[2,2] w = {100, -50, 20, 127}, float[2] ws = {0.01, 0.002}, int8[2] wz = {0, 0}> {
            fx = DequantizeLinear(x, s, mid)
            fw = DequantizeLinear<axis=0>(w, ws, wz)
            product = MatMul(fx, fw)
            q = QuantizeLinear(product, t, zero)
            y = DequantizeLinear(q, t, zero)
            z = QuantizeLinear(fx, s, zero)
        }""")
    samples = seeded.of_model(model)
    plain = to_float(model)
    assert not any("Linear" in node.op_type for node in plain.graph.node)
    assert (samples[0].outputs["y"].min(), samples[0].outputs["y"].max()) == (0, pytest.approx(1.02))
    figures = compare.check(Session(plain), samples, 0.5 / 255, "it")
    assert figures["outputs"]["z"] == 0
