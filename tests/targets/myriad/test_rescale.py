"""Rescaling against FP16's limits, judged by the blob in the emulator."""

import numpy as np
import pytest

RANDOM = np.random.default_rng(0)
IMAGE = "g (float[1,8,6,6] x) => (float[1,8,6,6] y) <float two = {2}, float eps = {1e-3}> { %s }"
CHAIN = IMAGE % "a = Conv(x, w, b)  r = Relu(a)  s = Add(r, a)  y = Conv(s, v)"
RMS = "q = Pow(x, two)  m = ReduceMean<axes=[3]>(q)  e = Add(m, eps)  r = Sqrt(e)  y = Div(x, r)"
NORM = "m = ReduceMean<axes=[3]>(a)  d = Sub(a, m)  q = Pow(d, two)  v = ReduceMean<axes=[3]>(q)"
NORM = f"a = Conv(x, w)  {NORM}  e = Add(v, eps)  r = Sqrt(e)  y = Div(d, r)"
SCORES = "t = Transpose<perm=[0,1,3,2]>(x)  s = MatMul(x, t)  d = Div(s, k)  y = Tanh(d)"


def noise(size, *shape):
    return RANDOM.normal(0, size, shape or (8, 8, 1, 1)).astype("float32")


def rewrites(plan):
    return [each["name"] for each in plan.run("legalize").facts["rewrites"]]


@pytest.mark.parametrize(
    ("graph", "size", "weights"),
    [
        (CHAIN, 100, {"w": noise(1000), "b": noise(1000, 8), "v": noise(1e-5)}),
        pytest.param(
            CHAIN, 1, {"w": noise(1e-5), "b": noise(1e-5, 8), "v": noise(1e4)}, marks=pytest.mark.slow
        ),
        pytest.param(IMAGE % RMS, 300, {}, marks=pytest.mark.slow),
        pytest.param(IMAGE % NORM, 100, {"w": noise(1000)}, marks=pytest.mark.slow),
        pytest.param(IMAGE % SCORES, 100, {"k": np.array(5e4)}, marks=pytest.mark.slow),
    ],
    ids=["overflow", "underflow", "squares", "before a norm", "scores"],
)
def test_it_saves_a_network_that_fp16_would_spoil(myriad, graph, size, weights):
    inputs = {"x": np.random.default_rng(1).normal(0, size, (1, 8, 6, 6)).astype("float32")}
    raw = myriad(graph, {"legalize": False}, weights=weights, inputs=inputs).run("fp16-unlegalized")
    assert raw.facts["first_overflow"] or raw.facts["error"] > 0.1
    plan = myriad(graph, weights=weights, inputs=inputs)
    assert "rescale" in rewrites(plan)
    assert plan.run("myriad-verify").verification["fp16_error"] < 0.01


@pytest.mark.parametrize(("gain", "loss"), [(10, 0.01), (1000, 1)], ids=["it fits", "the output overflows"])
def test_it_is_left_out_where_it_gains_nothing(myriad, gain, loss):
    weights = {"w": noise(gain), "b": noise(1, 8), "v": noise(loss)}
    assert "rescale" not in rewrites(myriad(CHAIN, weights=weights, inputs={"x": noise(100, 1, 8, 6, 6)}))
