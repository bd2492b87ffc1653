"""Transposes are removed, and the results stay."""

import collections
import random

import pytest

from modelbuild.targets.tflite import convert, layout
from modelbuild.targets.tflite.flatbuffer import Flatbuffer

pytestmark = pytest.mark.slow

CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] end = {99},
    int64[8] pads = {0,0,1,0, 0,0,0,2}, int64[2] starts = {1,2}, int64[2] ends = {99,99},
    int64[2] space = {2,3},
    int64[5] groups = {1,2,4,6,5}, int64[4] whole = {1,8,6,5}>"""
BLOCKS = [
    "OUT = HardSwish(IN)",
    "OUT_m = ReduceMean<axes=[2,3]>(IN) OUT_s = Sigmoid(OUT_m) OUT = Mul(IN, OUT_s)",
    "OUT_m = ReduceMax<axes=[1]>(IN) OUT = Sub(IN, OUT_m)",
    "OUT_a, OUT_b = Split<axis=1>(IN) OUT_r = Relu(OUT_a) OUT = Concat<axis=1>(OUT_b, OUT_r)",
    "OUT_p = Pad(IN, pads) OUT = Slice(OUT_p, starts, ends, space)",
    "OUT_a = Slice(IN, zero, end, one, two) OUT_b = Slice(IN, one, end, one, two) "
    "OUT = Concat<axis=1>(OUT_b, OUT_a)",
    "OUT_s = Mul(IN, channels) OUT = Add(OUT_s, columns)",
    "OUT_c = Conv(IN, w) OUT = Add(OUT_c, IN)",
]


def kinds(built):
    file = Flatbuffer(built.content["model.tflite"])
    return collections.Counter(map(file.kind, file.graph.operators))


@pytest.mark.parametrize("seed", range(3))
def test_between_convolutions_nothing_is_transposed(network, monkeypatch, seed):
    """onnx2tf moves no transpose here, so all that go are removed by us. The build compares the results."""
    monkeypatch.setattr(convert, "_attempts", lambda model, _: [(model, True)])
    blocks = ["OUT = Conv(IN, w)", *random.Random(seed).sample(BLOCKS, len(BLOCKS)), "OUT = Conv(IN, w)"]
    body = " ".join(text.replace("IN", f"t{n}").replace("OUT", f"t{n + 1}") for n, text in enumerate(blocks))
    graph = f"(float[1,8,6,5] t0) => (float[1,8,6,5] t{len(blocks)}) {CONSTANTS} {{ {body} }}"
    built = network(graph, 14, 0, w=(8, 8, 1, 1), channels=(8, 1, 1), columns=(5,)).tflite()
    assert (kinds(built)["TRANSPOSE"], built.result.warnings) == (2, [])


def test_a_shuffle_of_the_channels_is_one_transpose(network):
    graph = f"""(float[1,8,6,5] x) => (float[1,8,6,5] y) {CONSTANTS} {{ a = Conv(x, w)
        g = Reshape(a, groups) t = Transpose<perm=[0,2,1,3,4]>(g) s = Reshape(t, whole) y = Conv(s, w) }}"""
    found = kinds(network(graph, 14, 0, w=(8, 8, 1, 1)).tflite())
    assert (found["TRANSPOSE"], found["GATHER"]) == (3, 0)


def test_a_mean_that_drops_its_axes_is_taken_with_no_transpose(network):
    """Before one, it would be a mean over the channels, which an Ethos-U leaves to the CPU."""
    graph = """(float[1,8,6,5] x) => (float[1,8] y) {
        a = Conv(x, w) h = HardSwish(a) y = ReduceMean<axes=[2,3], keepdims=0>(h) }"""
    assert kinds(network(graph, 14, 0, w=(8, 8, 1, 1)).tflite())["TRANSPOSE"] == 1


@pytest.mark.parametrize(
    "body",
    [
        "p = Mul(a, a) s = ReduceSum<axes=[1,2,3]>(p) r = Sqrt(s) y = Div(a, r)",
        "r = Relu(a) t = Transpose<perm=[0,1,3,2]>(r) y = Add(r, t)",
    ],
    ids=["a norm of a whole image", "a sum with its own transpose"],
)
def test_a_region_that_feeds_itself_through_a_transpose_settles(network, monkeypatch, body):
    passes, reorder = iter(range(20)), layout._Regions.reorder
    monkeypatch.setattr(layout._Regions, "reorder", lambda regions: [next(passes), reorder(regions)][1])
    graph = f"(float[1,4,6,6] x) => (float[1,4,6,6] y) {{ a = Conv(x, w) {body} }}"
    built = network(graph, 12, 0, w=(4, 4, 1, 1)).tflite()
    assert built.result.verification["error"] < 1e-6 and next(passes) < 10


def test_a_gelu_before_a_convolution_is_one_operator(network):
    graph = """(float[1,8,6,5] x) => (float[1,8,6,5] y)
        <float root = {1.4142135}, float k = {1}, float half = {0.5}> {
        d = Div(x, root) e = Erf(d) a = Add(e, k) m = Mul(x, a) g = Mul(m, half) y = Conv(g, w) }"""
    assert kinds(network(graph, 17, 0, w=(8, 8, 1, 1)).tflite())["GELU"] == 1


@pytest.mark.parametrize(("steps", "is_unrolled"), [(3, True), (101, False)])
def test_a_short_lstm_is_unrolled_since_its_own_kernel_is_slow(network, steps, is_unrolled):
    graph = f"(float[{steps},1,4] x) => (float[{steps},1,1,2] y) {{ y = LSTM<hidden_size=2>(x, w, r) }}"
    found = kinds(network(graph, 14, 0, w=(1, 8, 4), r=(1, 8, 2)).tflite())
    assert found["UNIDIRECTIONAL_SEQUENCE_LSTM"] != is_unrolled
