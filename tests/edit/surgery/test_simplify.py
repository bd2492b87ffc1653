import subprocess
import sys

import onnx
import pytest

from modelbuild.graph.simplify import simplify

FILLED = """g (float[1,1000] x) => (float[1,1000] y) <int64[2] size = {1000, 1000}> {
    w = ConstantOfShape <value = float[1] {1}> (size)  y = MatMul(x, w)
}"""
CONV_BN = """g (float[1,1,3,3] x) => (float[1,1,3,3] y)
    <float[1,1,1,1] w = {2}, float[1] s = {3}, float[1] b = {1}, float[1] m = {0.5}, float[1] v = {4}> {
    c = Conv(x, w)  y = BatchNormalization(c, s, b, m, v)
}"""


def test_a_pass_can_be_skipped_by_name(operate):
    assert operate(CONV_BN, "[simplify]").ops == ["Conv"]
    assert operate(CONV_BN, "[simplify: {skip: fuse_bn_into_conv}]").ops == ["Conv", "BatchNormalization"]


def test_a_pass_can_be_added_by_name(operate):
    graph = """g (float[1,2,3,4] a, float[1,2,4,5] b) => (float[1,2,3,5] y) {
        y = Einsum <equation = "bhij,bhjd->bhid"> (a, b)
    }"""
    assert operate(graph, "[simplify: {passes: [replace_einsum_with_matmul]}]").ops == ["MatMul"]


def test_folding_does_not_inflate_the_file_unless_allowed(operate):
    assert operate(FILLED, "[simplify]").model.ByteSize() < 1000
    assert operate(FILLED, "[simplify: {max_growth: 5MB}]").ops == ["MatMul"]


def test_growth_by_broadcasting_is_limited_and_small_constants_still_fold(operate):
    graph = """g (float[1,1000] x) => (float[1,1000] y)
        <float a = {0}, float b = {1000}, float c = {1}, int64[1] axis = {1}> {
        row = Range(a, b, c)  column = Unsqueeze(row, axis)  w = Add(row, column)  y = MatMul(x, w)
    }"""
    assert operate(graph, "[simplify]").ops == ["Add", "MatMul"]


def test_a_second_copy_of_shared_weights_counts_as_growth(model_of, signed):
    model = model_of(
        "g (float[1,100] x) => (float[1,100] y) { a = MatMul(x, w)  t = Neg(w)  y = MatMul(a, t) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(signed(100, 100), "w"))
    assert simplify(model, max_growth=10_000).ByteSize() < model.ByteSize() + 10_000
    assert len(simplify(model).graph.node) == 2


def test_a_zero_pad_before_a_max_pool_keeps_its_meaning(operate, signed):
    graph = """g (float[1,1,4,4] x) => (float[1,1,5,5] y) <int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}> {
        a = Pad(x, pads)  y = MaxPool <kernel_shape = [2, 2]> (a)
    }"""
    assert operate(graph, "[simplify]")(x=-abs(signed(1, 1, 4, 4)))[0, 0, 0, 0] == 0


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import modelbuild.edit.surgery.plan", "numpy"),
        ("from modelbuild.graph.simplify import pass_names; pass_names()", "torch"),
    ],
)
def test_no_library_is_imported_that_is_not_needed(code, absent):
    subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; assert {absent!r} not in sys.modules"], check=True
    )
