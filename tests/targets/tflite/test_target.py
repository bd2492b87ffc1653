import itertools

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from modelbuild.api import SourceContext
from modelbuild.api.errors import BuildError
from modelbuild.graph import files, interface
from modelbuild.sources.tflite.source import TfliteSource
from modelbuild.targets.tflite import convert
from modelbuild.targets.tflite.flatbuffer import Flatbuffer

pytestmark = pytest.mark.slow

PREPROCESSED = """(uint8[1,12,20,3] "image:0") => (float[1,8,8,8] "/a/b")
    <int64[3] rgb = {2,1,0}, int64[4] size = {1,3,6,10}, int64[8] bars = {0,0,2,0,0,0,2,0},
     float k = {0.01}> {
    pixels = Cast<to=1>("image:0")
    planar = Transpose<perm=[0,3,1,2]>(pixels)
    swapped = Gather<axis=1>(planar, rgb)
    small = Resize<mode="linear">(swapped, , , size)
    boxed = Pad(small, bars)
    scaled = Mul(boxed, k)
    wide = Conv(scaled, w)
    "/a/b" = Conv(wide, v)
}"""
PORTS = """(float[1,4] b, float[1,4] a, float[2] unused, int64[1,4] i, float s)
    => (float[1,4] sum, float[1,4] difference, float[1,4] twin, float[1,4] a, int64[1,4] j, float t) {
    sum = Add(a, b)  difference = Sub(a, b)  twin = Identity(difference)  j = Add(i, i)  t = Mul(s, s)
}"""


def run(built, inputs):
    """As an application does: by position, and again by signature."""
    interpreter = Interpreter(str(built.folder / "model.tflite"))
    for detail, value in zip(interpreter.get_input_details(), inputs.values(), strict=True):
        interpreter.resize_tensor_input(detail["index"], value.shape, strict=True)
    interpreter.allocate_tensors()
    for detail, value in zip(interpreter.get_input_details(), inputs.values(), strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    outputs = {
        each["name"]: interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()
    }
    np.testing.assert_equal(interpreter.get_signature_runner()(**inputs), outputs)
    return outputs


def assert_agrees(net, built, tolerance=1e-5):
    for sample in net.samples:
        outputs = run(built, sample.inputs)
        assert list(outputs) == list(sample.outputs)
        for name, expected in sample.outputs.items():
            limit = tolerance * np.abs(expected).max()
            np.testing.assert_allclose(outputs[name], expected, 0, limit, strict=True)


def operators(built):
    file = Flatbuffer(built.content["model.tflite"])
    return list(map(file.kind, file.graph.operators))


@pytest.mark.parametrize(
    ("precision", "tolerance", "size"), [("fp32", 1e-5, 1.1), ("fp16", 2e-3, 0.6), ("int8", 0.06, 0.55)]
)
def test_preprocessing_is_inside_and_a_cube_of_an_output_stays_planar(network, precision, tolerance, size):
    net = network(PREPROCESSED, calibration=200, w=(1024, 3, 3, 3), v=(8, 1024, 1, 1))
    built = net.tflite(precision=precision)
    assert_agrees(net, built, tolerance)
    assert len(built.content["model.tflite"]) < size * net.model.ByteSize()


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0), ("int8", 0.1)])
def test_ports_keep_their_names_order_types_and_ranks(network, precision, tolerance):
    net = network(PORTS, calibration=200)
    built = net.tflite(precision=precision)
    details = Interpreter(str(built.folder / "model.tflite")).get_input_details()
    listed = [(each["name"], np.dtype(each["dtype"]).name, list(each["shape"])) for each in details]
    assert listed == [(port.name, port.dtype, port.shape) for port in interface.inputs(net.model)]
    assert_agrees(net, built, tolerance)


def test_dynamic_sizes_survive_with_a_padded_pool(network):
    graph = """(float[n,3,h,w] x) => (float[n,4,?,?] y) {
        c = Conv<pads=[1,1,1,1], strides=[2,2]>(x, k)
        y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(c)
    }"""
    net = network(graph, k=(4, 3, 3, 3))
    built = net.tflite(precision="int8")
    assert len({sample.inputs["x"].shape for sample in net.samples}) > 1
    assert_agrees(net, built, 0.1)
    assert "FILL" not in operators(built)


def test_narrow_feature_maps_are_joined_on_their_channels_and_an_old_softmax_is_kept(network):
    graph = """(float[1,6,7,7] a, float[1,6,7,7] b) => (float[1,12,7,7] y) {
        c = Concat<axis=1>(a, b)  y = Softmax(c)
    }"""
    net = network(graph, opset=9)
    assert_agrees(net, net.tflite())


def test_a_newer_form_that_onnx2tf_refuses_is_lowered(network):
    graph = (
        "(float[2,3] x) => (float[2,5] y) <int64[2] p = {1,1}, int64[1] axes = {1}> {y = Pad(x, p, , axes)}"
    )
    net = network(graph, opset=18)
    assert_agrees(net, net.tflite())


def test_a_gemm_of_two_inputs_and_indices_from_the_end_are_lowered(network):
    graph = """(float[5,4] a, float[4,3] b) => (float[5,3] x, float[1,4] y) <int64[1,4] i = {-1,0,-2,1}> {
        x = Gemm<beta=2.0>(a, b, bias)  y = GatherElements(a, i)
    }"""
    net = network(graph, bias=(5, 3))
    assert_agrees(net, net.tflite())


def test_a_rewrite_that_is_undone_is_not_tried_for_ever(network, monkeypatch):
    model = network("(float[1,4] x) => (float[1,4] y) { y = Relu(x) }").model
    monkeypatch.setattr(convert, "_rewritten", lambda model, *_: model)
    assert len([*itertools.islice(convert._attempts(model, set()), 20)]) == 4


def test_windows_and_a_batch_norm_over_one_axis_are_lowered(network):
    graph = """(float[1,8,8] a) => (float[1,8,?] x, float[1,8,?] y, float[1,8,8] z, float[1,4,5] c) {
        c = Conv<strides=[2], pads=[1,2]>(a, w)
        x = MaxPool<kernel_shape=[4], strides=[2], pads=[1,2], ceil_mode=1>(a)
        y = AveragePool<kernel_shape=[3], strides=[2], pads=[1,1], ceil_mode=1, count_include_pad=1>(a)
        z = BatchNormalization(a, gain, bias, mean, variance)
    }"""
    net = network(graph, gain=(8,), bias=(8,), mean=(8,), variance=np.arange(1, 9), w=(4, 8, 3))
    assert_agrees(net, net.tflite())


def test_irregular_pools_are_lowered(network):
    graph = """(float[1,4,5,4,4] a, float[1,4,9,8] b)
        => (float[1,4,?,?,?] x, float[1,4,?,?] y, float[1,4,?,?] z) {
        x = MaxPool<kernel_shape=[3,2,2], strides=[2,1,2], pads=[1,0,1,0,1,1], ceil_mode=1>(a)
        y = MaxPool<kernel_shape=[3,2], dilations=[2,2], strides=[2,2], pads=[1,0,0,1]>(b)
        z = AveragePool<kernel_shape=[4,4], strides=[3,3], auto_pad="SAME_LOWER">(b)
    }"""
    net = network(graph)
    assert_agrees(net, net.tflite())


def test_a_node_that_cannot_be_converted_is_named(network):
    with pytest.raises(BuildError, match=r"the node volume \(Det\): "):
        network("(float[1,6,6] x) => (float[1] y) {[volume] y = Det(x)}").tflite()


def test_convolutions_in_groups_outside_2d_and_with_computed_weights(network):
    graph = """(float[1,4,9] a, float[1,4,3,3,3] b, float[1,2,4,4] c, float[2,2,1,1] w)
        => (float[1,6,4] x, float[1,6,2,2,2] y, float[1,2,4,4] z) {
        x = Conv<group=2, pads=[1,0], strides=[2]>(a, line, bias)  y = Conv<group=2>(b, cube, bias)
        z = Conv(c, w)
    }"""
    net = network(graph, line=(6, 2, 3), cube=(6, 2, 2, 2, 2), bias=(6,))
    assert_agrees(net, net.tflite())


def test_activations_and_matrix_products_run_in_int8(network):
    graph = """(float[1,4,8,8] x) => (float[1,4,8,6] y) {
        a = Conv(x, w)  b = LeakyRelu(a)  c = Conv(b, w)  d = PRelu(c, slope)
        e = HardSigmoid(d)  y = MatMul(e, m)
    }"""
    net = network(graph, w=np.eye(4).reshape(4, 4, 1, 1) + 0.1, slope=(4, 1, 1), m=(8, 6))
    built = net.tflite(precision="int8")
    assert built.result.facts["float_nodes"] == []
    assert operators(built).count("DEQUANTIZE") == 1
    assert_agrees(net, built, 0.1)


def test_a_file_of_ours_converts_back(network, source):
    graph = """(float[1,64] x) => (float[1,64] y) {
        a = Gelu(x)  b = Gelu<approximate="tanh">(a)  y = HardSigmoid<alpha=1.0, beta=0.0>(b)
    }"""
    net = network(graph, opset=20)
    built = net.tflite()
    assert {"GELU", "RELU_0_TO_1"} <= set(operators(built))
    back = source(TfliteSource(url="net.tflite").step(SourceContext()), built.folder / "model.tflite")
    assert back.result.verification["error"] < 1e-5
    assert interface.describe(files.load(back.folder)) == interface.describe(net.model)
