"""What the FP16 simulation finds."""

import json

import numpy as np
import onnx
import pytest

from modelbuild.targets.myriad import rounding

NORM = """g (float[1,4,16] x) => (float[1,4,16] y) <float two = {2}, float eps = {1e-6}> {
    m = ReduceMean<axes=[2]>(x)  d = Sub(x, m)  square = %s  v = ReduceMean<axes=[2]>(square)
    e = Add(v, eps)  s = Sqrt(e)  y = Div(d, s) }"""


def ramp(top, *shape):
    return {"x": np.linspace(-top, top, np.prod(shape), dtype="float32").reshape(shape)}


def test_a_white_image_finds_the_overflow_that_noise_misses(myriad):
    graph = """g (uint8[1,1024] x) => (float[1,2] y) {
        c = Cast<to=1>(x)  ["dense"] total = MatMul(c, w)  y = Neg(total) }"""
    plan = myriad(graph, weights={"w": np.full((1024, 2), 0.3)}, modules={"dense": "head.fc"})
    result = plan.run("fp16")
    assert result.facts["first_overflow"] == "total"
    assert result.facts["largest"][0] == {"tensor": "total", "max": 78_000}
    assert '"total", from MatMul "dense" (module head.fc)' in result.warnings[0]
    assert "an all-white input" in result.warnings[0]


def test_the_first_of_several_overflows_is_named(myriad):
    graph = """g (float[1,8] x) => (float[1,1] y) {
        r = Relu(x)  square = Mul(r, r)  sum = ReduceSum<axes=[1]>(square)  y = Sqrt(sum) }"""
    facts = myriad(graph, {"legalize": False}, inputs=ramp(300, 1, 8)).run("fp16-unlegalized").facts
    assert (facts["first_overflow"], facts["error"]) == ("square", "infinite")
    json.dumps(facts, allow_nan=False)


def test_an_overflow_inside_a_rewrite_goes_by_the_users_tensor(myriad):
    graph = 'g (float[1,8] x) => (float[1,1] y) { ["product"] p = ReduceProd<axes=[1]>(x)  y = Relu(p) }'
    inputs = {"x": np.array([[300] * 4 + [0.01] * 4], "float32")[:, [0, 1, 4, 5, 2, 3, 6, 7]]}
    assert myriad(graph, inputs=inputs).run("fp16").facts["first_overflow"] == "p"


def test_the_error_is_that_of_rounding_each_tensor(myriad):
    graph = "g (float[1,64] x) => (float[1,64] y) <float big = {1000}> { up = Add(x, big)  y = Sub(up, big) }"
    inputs = ramp(1, 1, 64)
    half = (inputs["x"].astype("float16") + np.float16(1000)) - np.float16(1000)
    result = myriad(graph, inputs=inputs).run("fp16")
    assert result.facts["error"] == pytest.approx(np.abs(half - inputs["x"]).max(), rel=0.05)
    assert result.facts["first_overflow"] is None
    assert 'changes the output "y" by 2' in result.warnings[0]


def test_a_guard_that_becomes_zero_is_named(myriad):
    graph = """g (float[1,4] x, float[1,4] n) => (float[1,4] y) <float guard = {1e-12}> {
        ["safe"] d = Add(n, guard)  y = Div(x, d) }"""
    zeros = np.zeros((1, 4), "float32")
    result = myriad(graph, inputs={"x": zeros, "n": zeros}).run("fp16")
    assert result.facts["underflowing_constants"] == ["guard"]
    assert "to NaN" in result.warnings[0]
    assert '"guard" (1e-12, at Add "safe")' in result.warnings[1]


def test_a_mask_beyond_the_range_is_named(myriad):
    graph = (
        "g (float[1,2] x) => (float[1,2] y) <float[2] mask = {0, -1e9}> { m = Add(x, mask)  y = Softmax(m) }"
    )
    result = myriad(graph, {"legalize": False}).run("fp16-unlegalized")
    assert result.facts["overflowing_constants"] == ["mask"]
    assert '"mask" (1e+09' in result.warnings[-1]


def test_constants_are_rounded_as_the_compiler_rounds_them(myriad):
    values = np.array([[1, 1e-7, 2.9e-5, 3.2e-5, 1 / 3, 70_000, -1e9, 7e-5]])
    plan = myriad(
        "g (float[1,8] x) => (float[1,8] y) { y = Mul(x, c) }", {"legalize": False}, weights={"c": values}
    )
    rounding.instrument(plan.model)
    simulated = onnx.numpy_helper.to_array(plan.model.graph.initializer[0])
    assert simulated.astype("<f2").tobytes() in plan.file("myriad", "model.blob").read_bytes()


def test_a_fused_layer_norm_raises_no_alarm_but_its_unfused_form_does(myriad):
    inputs = ramp(5000, 1, 4, 16)
    assert not myriad(NORM % "Pow(d, two)", inputs=inputs).run("fp16").warnings
    unfused = myriad(NORM % "Mul(d, d)", {"legalize": False}, inputs=inputs)
    assert unfused.run("fp16-unlegalized").facts["first_overflow"] == "square"


def test_a_tame_network_with_a_negligible_bias_has_no_warning(myriad):
    graph = "g (float[1,1,4,8] x) => (float[1,1,4,8] y) { b = Add(x, bias)  y = Relu(b) }"
    result = myriad(graph, weights={"bias": np.linspace(1e-7, 1e-6, 8)}).run("fp16")
    assert not result.warnings
    assert 0 < result.facts["error"] < 1e-3
    assert result.facts["underflowing_constants"] == ["bias"]


def test_a_float_feed_is_tried_at_the_ends_of_its_own_range(myriad):
    graph = "g (float[1,1024] x) => (float[1,2] y) { y = MatMul(x, w) }"
    inputs = {"x": np.linspace(0, 1, 1024, dtype="float32")[None]}
    plan = myriad(graph, weights={"w": np.ones((1024, 2))}, inputs=inputs, feeds={"x": {}})
    assert plan.run("fp16").facts["largest"][0] == {"tensor": "y", "max": 1000}


def test_weights_that_vanish_are_named_when_the_output_shows_it(myriad):
    graph = "g (float[1,8] x) => (float[1,8] y) { y = MatMul(x, w) }"
    result = myriad(graph, weights={"w": np.linspace(-1e-5, 1e-5, 64).reshape(8, 8)}).run("fp16")
    assert "by 100%" in result.warnings[0]
    assert 'into 0: "w"' in result.warnings[1]
