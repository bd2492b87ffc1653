import numpy as np
import onnx
import onnxruntime
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.edit.surgery.faults import operators

SLOPE = np.float32([0.1, 0.2, 0.3])
BATCH_NORM = """g (float[2,2,3,4] x) => (float[2,2,3,4] y)
    <float[2] s = {2, 3}, float[2] b = {1, -1}, float[2] m = {0.5, -0.5}, float[2] v = {4, 9}> {
    [bn] y = BatchNormalization <spatial = 0, epsilon = 0.01> (x, s, b, m, v)
}"""


def prelu(shape):
    return (
        f"g (float[{shape}] x) => (float[{shape}] y) <float[3] s = {{0.1, 0.2, 0.3}}> {{ y = PRelu(x, s) }}"
    )


def per_channel(values):
    return np.float32(values).reshape(-1, 1, 1)


@pytest.mark.parametrize("opset", [7, 8, 9])
def test_batch_norm_with_spatial_0_is_made_per_channel(operate, signed, opset):
    done, x = operate(BATCH_NORM, "[repair]", opset=opset), signed(2, 2, 3, 4)
    expected = (x - per_channel([0.5, -0.5])) / np.sqrt(per_channel([4, 9]) + 0.01)
    np.testing.assert_allclose(done(x=x), expected * per_channel([2, 3]) + per_channel([1, -1]), atol=1e-5)
    assert "dropped spatial=0 from BatchNormalization: bn" in done.notes
    assert "verified" in done.result.summary


def test_batch_norm_that_truly_is_per_element_is_left_alone(operate):
    graph = BATCH_NORM.replace("2,2,3,4", "2,1,2").replace("float[2] ", "float[1,2] ")
    assert "nothing to mend" in operate(graph, "[repair]", opset=8).notes


def test_a_repair_that_loads_but_computes_something_else_is_caught(operate, monkeypatch):
    def careless(node):
        node.attrs.clear()  # epsilon too
        return True

    monkeypatch.setattr(operators, "spatial_batch_norm", careless)
    with pytest.raises(BuildError, match='changes the output "y"'):
        operate(BATCH_NORM, "[repair]", opset=8)


@pytest.mark.parametrize("shape", ["1,3,4,5", "1,3,1,1", "N,3,H,W"])
def test_a_flat_prelu_slope_is_lined_up_with_the_channels(operate, signed, shape):
    done = operate(prelu(shape), "[repair]", opset=9)
    x = signed(1, 3, 1, 1) if shape == "1,3,1,1" else signed(1, 3, 4, 5)
    np.testing.assert_allclose(done(x=x), np.where(x < 0, x * per_channel(SLOPE), x), rtol=1e-6)
    assert list(done.model.graph.initializer[0].dims) == [1, 3, 1, 1]


def test_a_prelu_slope_on_the_last_axis_is_left_alone(operate):
    assert "PRelu:" not in operate(prelu("1,4,5,3"), "[repair]").notes


def test_a_slope_that_fits_both_ways_is_moved_only_on_evidence_or_request(operate, signed):
    x = signed(1, 3, 3, 3)
    by_channel = np.where(x < 0, x * per_channel(SLOPE), x)
    alone = operate(prelu("1,3,3,3"), "[repair]")
    np.testing.assert_allclose(alone(x=x), np.where(x < 0, x * SLOPE, x))
    assert "fits both" in alone.warnings
    np.testing.assert_allclose(
        operate(prelu("1,3,3,3"), "[{repair: , changes_results: true}]")(x=x), by_channel
    )
    with_another = """g (float[1,3,3,3] x, float[1,3,2,2] u) => (float[1,3,3,3] y, float[1,3,2,2] v)
        <float[3] s = {0.1, 0.2, 0.3}> { y = PRelu(x, s)  v = PRelu(u, s) }"""
    np.testing.assert_allclose(operate(with_another, "[repair]")(x=x, u=signed(1, 3, 2, 2))[0], by_channel)


def test_float64_constants_are_rounded_except_where_float64_is_meant(operate, signed):
    graph = """g (float[1,2] x) => (float[1,2] y, float[1,2] z)
        <double[2,2] w = {1, 2, 3, 4}, double big = {1e12}> {
        t = Transpose(w)  a = MatMul(x, t)  k = Constant <value = double {0.5}> ()  y = Mul(k, a)
        wide = Cast <to = 11> (x)  up = Add(wide, big)  down = Sub(up, big)  z = Cast <to = 1> (down)
    }"""
    done, x = operate(graph, "[repair]"), signed(1, 2)
    y, z = done(x=x)
    np.testing.assert_allclose(y, 0.5 * x @ [[1, 3], [2, 4]], atol=1e-6)
    np.testing.assert_allclose(z, x, atol=1e-3)
    assert "rounded float64 constants to float32: w, k" in done.notes


def test_no_clip_is_left_with_an_empty_bound(operate, signed):
    graph = """g (float[9] x) => (float[9] low, float[9] high) <float k = {0.5}> {
        low = Clip(x, k, "")  high = Clip(x, "", k)
    }"""
    done, x = operate(graph, "[repair]", opset=11), 1e30 * signed(9)
    assert all(all(node.input) for node in done.model.graph.node)
    np.testing.assert_array_equal(done(x=x), [np.maximum(x, 0.5), np.minimum(x, 0.5)])


def test_faults_inside_both_branches_of_an_if_are_mended(operate, signed):
    graph = """g (float[1,3,2,2] x) => (float[1,3,2,2] y) <float[3] s = {0.1, 0.2, 0.3}, float far = {1e9}> {
        top = ReduceMax <keepdims = 0> (x)  usual = Less(top, far)
        y = If(usual) <then_branch = t () => (float[1,3,2,2] a) <double k = {2}> { a = Mul(x, k) },
                       else_branch = e () => (float[1,3,2,2] b) { b = PRelu(x, s) }>
    }"""
    done, x = operate(graph, "[repair]"), signed(1, 3, 2, 2)
    np.testing.assert_allclose(done(x=x), 2 * x)
    x[0, 0, 0, 0] = 2e9
    np.testing.assert_allclose(done(x=x), np.where(x < 0, x * per_channel(SLOPE), x))


def test_inputs_names_order_and_stale_shapes_are_mended_and_reported(operate, model_of, signed):
    model = model_of("""g (float[N,3] x, float[3] k) => (float[1,7] y)
        <float[3] k = {1, 2, 3}, float[9,9,9] a> {
        [same] y = Neg(b)  [same] b = Relu(a)  a = Add(x, k)
    }""")
    with pytest.raises(Exception, match="same"):
        onnxruntime.InferenceSession(model.SerializeToString())
    done, x = operate(model, "[repair]"), signed(4, 3)
    np.testing.assert_allclose(done(x=x), -np.maximum(x + np.float32([1, 2, 3]), 0))
    assert [node.name for node in done.model.graph.node] == ["Add_0", "same", "same_1"]
    assert (done.shapes("input"), done.shapes("output")) == ({"x": ["N", 3]}, {"y": ["N", 3]})
    for words in (
        "off the list of inputs: k",
        "sorted",
        "no name: Add_0",
        "same name: same_1",
        "types: a, y",
    ):
        assert words in done.notes


def test_a_stale_shape_that_only_a_run_can_show_is_mended(operate):
    graph = """g (float[2,6] x) => (float[4,3] y) {
        s = Shape(x)  f = Cast <to = 1> (s)  r = Abs(f)  t = Cast <to = 7> (r)  y = Reshape(x, t)
    }"""
    assert operate(graph, "[repair]").shapes("output") == {"y": [2, 6]}


def test_a_sound_file_is_left_as_it_is(operate, model_of):
    model = model_of("g (float[N,3] x) => (float[N,3] y) { [relu] y = Relu(x) }")
    done = operate(model, "[repair]")
    assert onnx.printer.to_text(done.model) == onnx.printer.to_text(model)
    assert "nothing to mend" in done.notes
