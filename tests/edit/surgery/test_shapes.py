import numpy as np
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.edit.surgery.regroup import Regrouper

POOLED = """g (float[1,16,4,4] x) => (float[1,16] y) <int64[2] flat = {%s}> {
    p = GlobalAveragePool(x)  [flatten] y = Reshape(p, flat)
}"""
ATTENTION = """g (float[1,6,8] x) => (float[1,6,8] y)
    <int64[4] split = {1, 6, 2, 4}, int64[3] heads = {2, 6, 4}, int64[4] back = {1, 2, 6, 4},
     int64[3] join = {1, 6, 8}> {
    a = Reshape(x, split)  b = Transpose <perm = [0, 2, 1, 3]> (a)  c = Reshape(b, heads)
    d = Softmax <axis = 1> (c)
    e = Reshape(d, back)  f = Transpose <perm = [0, 2, 1, 3]> (e)  y = Reshape(f, join)
}"""
TOKENS = """g (float[1,2,4,4] x) => (float[1,2,4,4] y)
    <int64[3] flat = {1, 2, 16}, int64[4] grid = {1, 2, 4, 4}> {
    a = Reshape(x, flat)  b = Softmax <axis = 2> (a)  y = Reshape(b, grid)
}"""
HIDDEN = """g (float[2,6] x) => (float[?,?] y) {
    s = Shape(x)  f = Cast <to = 1> (s)  r = Abs(f)  t = Cast <to = 7> (r)  inner = Reshape(x, t)
    y = Relu(inner)
}"""


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@pytest.mark.parametrize("flat", ["1, 16", "1, -1"])
@pytest.mark.parametrize("batch", [32, "batch", -1])
def test_a_new_batch_mends_the_reshape_and_is_checked_item_by_item(operate, signed, flat, batch):
    done, x = operate(POOLED % flat, f"[set_shapes: {{x: [{batch}, 16, 4, 4]}}]"), signed(32, 16, 4, 4)
    np.testing.assert_allclose(done(x=x), x.mean((2, 3)), atol=1e-6)
    assert done.shapes("output") == {"y": [None if batch == -1 else batch, 16]}
    assert "baked into flatten" in done.notes
    assert "verified" in done.result.summary


def test_a_reshape_that_already_follows_the_batch_is_left_alone(operate):
    assert "baked" not in operate(POOLED % "-1, 16", "[set_shapes: {x: [5, 16, 4, 4]}]").notes


def test_a_batch_can_shrink(operate):
    graph = (POOLED % "4, 16").replace("[1,", "[4,")
    done = operate(graph, "[set_shapes: {x: [1, 16, 4, 4]}]")
    assert done.shapes("output") == {"y": [1, 16]}
    assert "verified" in done.result.summary


@pytest.mark.parametrize("dims", ["3, 6, 8", "3, 10, 8", "B, 6, 8", "B, T, 8"])
def test_a_batch_that_is_joined_with_the_heads_is_followed(operate, signed, dims):
    x = signed(3, 6 if ", 6" in dims else 10, 8)
    np.testing.assert_allclose(
        operate(ATTENTION, f"[set_shapes: {{x: [{dims}]}}]")(x=x), softmax(x, 1), atol=1e-6
    )


@pytest.mark.parametrize("dims", ["2, 2, 3, 5", "N, 2, H, W", "2, 2, 3, W"])
def test_height_and_width_come_back_from_a_flattened_grid(operate, signed, dims):
    x = signed(2, 2, 3, 5)
    np.testing.assert_allclose(
        operate(TOKENS, f"[set_shapes: {{x: [{dims}]}}]")(x=x), softmax(x, (2, 3)), atol=1e-6
    )


def test_a_size_that_the_original_cannot_take_is_said_to_be_uncompared(operate):
    done = operate(TOKENS, "[set_shapes: {x: [1, 2, 3, 5]}]")
    assert "cannot say what y should be" in done.warnings
    assert "verified" not in done.result.summary


@pytest.mark.parametrize("dims", ["3, 1, 5, 2", "N, 1, H, 2"])
def test_an_upsampling_to_a_baked_size_follows_its_input(operate, signed, dims):
    graph = """g (float[1,1,2,2] x) => (float[1,1,4,4] y) <int64[4] size = {1, 1, 4, 4}> {
        y = Resize <mode = "nearest"> (x, "", "", size)
    }"""
    x = signed(3, 1, 5, 2)
    np.testing.assert_array_equal(
        operate(graph, f"[set_shapes: {{x: [{dims}]}}]")(x=x), x.repeat(2, 2).repeat(2, 3)
    )


def test_reshapes_in_a_loop_and_in_both_branches_are_mended(operate, signed):
    graph = """g (float[1,2,2] x, bool c) => (float[1,4] y)
        <int64[2] flat = {1, 4}, int64 turns = {2}, bool go = {1}> {
        a = If(c) <then_branch = t () => (float[1,4] p) { p = Reshape(x, flat) },
                   else_branch = e () => (float[1,4] q) { n = Neg(x)  q = Reshape(n, flat) }>
        y = Loop(turns, go, a) <body = b (int64 i, bool on, float[1,4] v) => (bool still, float[1,4] w) {
            still = Identity(on)  r = Reshape(x, flat)  w = Add(v, r)
        }>
    }"""
    done, x = operate(graph, "[set_shapes: {x: [3, 2, 2]}]"), signed(3, 2, 2)
    np.testing.assert_allclose(
        [done(x=x, c=True), done(x=x, c=False)], [3 * x.reshape(3, 4), x.reshape(3, 4)], atol=1e-6
    )


def test_a_node_that_cannot_follow_is_named(operate):
    graph = "g (float[1,2] x) => (float[1,1] y) <float[2,1] w = {1, 2}> { [dense] y = MatMul(x, w) }"
    with pytest.raises(BuildError, match=r'MatMul "dense" fails on \[1, 3\], \[2, 1\]'):
        operate(graph, "[set_shapes: {x: [1, 3]}]")


def test_a_model_that_mixes_the_items_of_a_batch_fails_the_check(operate):
    with pytest.raises(BuildError, match='changes the output "y"'):
        operate(
            "g (float[1,3] x) => (float[1,3] y) { y = Softmax <axis = 0> (x) }", "[set_shapes: {x: [4, 3]}]"
        )


def test_a_named_dimension_is_fixed_in_every_input(operate):
    graph = "g (float[N,H] a, float[N,H] b) => (float[N,H] y) { y = Add(a, b) }"
    done = operate(graph, "[set_shapes: {a: [2, 7]}]")
    assert done.shapes("input") | done.shapes("output") == {"a": [2, 7], "b": [2, 7], "y": [2, 7]}
    assert "verified" in done.result.summary


def test_an_input_with_no_shape_can_be_given_one(operate):
    done = operate("g (float[] x) => (float[] y) { y = Relu(x) }", "[set_shapes: {x: [2, 7]}]")
    assert done.shapes("output") == {"y": [2, 7]}
    assert "verified" in done.result.summary


def test_an_inner_tensor_is_declared_only_as_what_it_is(operate):
    dynamic = HIDDEN.replace("[2,6]", "[N,6]")
    assert operate(dynamic, "[set_shapes: {inner: [N, 6]}]").shapes("value_info")["inner"] == ["N", 6]
    with pytest.raises(
        BuildError, match=r"has the shape \[2, 6\] when the model runs, not \[3, 4\]"
    ) as error:
        operate(HIDDEN, "[set_shapes: {inner: [3, 4]}]")
    assert error.value.key == ("surgery", 0, "set_shapes", "inner")


def test_an_inner_shape_reaches_the_tensors_after_it(operate):
    done = operate(HIDDEN.replace("[2,6]", "[N,6]"), "[set_shapes: {inner: [N, 6]}]")
    assert done.shapes("output") == {"y": ["N", 6]}


def test_infer_shapes_measures_what_onnx_cannot_infer(operate):
    assert operate(HIDDEN, "[infer_shapes]").shapes("output") == {"y": [2, 6]}


def test_a_size_that_depends_on_values_stays_unknown_though_all_samples_agree(operate):
    done = operate("g (float[5] x) => (int64[?,?] y) { n = NonZero(x)  y = Neg(n) }", "[infer_shapes]")
    assert done.shapes("output") == {"y": [1, None]}
    assert "stay unknown" in done.notes


@pytest.mark.parametrize(
    ("old", "new", "out", "free", "expected"),
    [
        ((1, 8, 4, 4), (3, 8, 4, 4), (1, 32, 4), 1, (3, 32, 4)),  # a detector's head
        ((1, 8, 4, 4), (3, 8, 4, 4), (32, 4), 0, (96, 4)),
        ((1, 8, 4, 4), (1, 8, 6, 2), (1, 2, 4, 4, 4), None, (1, 2, 4, 6, 2)),  # a channel shuffle
        ((1, 14, 14, 3), (1, 21, 7, 3), (1, 2, 7, 2, 7, 3), None, (1, 3, 7, 1, 7, 3)),  # windows
        ((5, 1, 8), (5, 3, 8), (5, 2, 4), None, (5, 6, 4)),  # sequence first, into heads
        ((5, 1, 8), (5, 3, 8), (5, 8), None, (15, 8)),
        ((1, 1), (3, 1), (), None, None),
    ],
)
def test_a_reshape_follows_its_input(old, new, out, free, expected):
    assert Regrouper().follow(old, new, out, free) == expected
