"""What a user is told when the 2021.4 tools fail, and what `reduce` makes of it."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelbuild.api.errors import BuildError
from modelbuild.check.reduce import search

RAW = {"legalize": False}
NORM = """m = ReduceMean<axes=[1]>(r)  d = Sub(r, m)  p = Pow(d, two)  v = ReduceMean<axes=[1]>(p)
    e = Add(v, eps)  s = Sqrt(e)  ["norm"] n = Div(d, s)"""
WITH_NORM = f"""g (float[1,4,8,8] x) => (float[1,4,8,8] y) <float two = {{2}}, float eps = {{1e-5}}> {{
    r = Relu(x)  {NORM}  y = Tanh(n) }}"""


def failure(plan, step="myriad"):
    with pytest.raises(BuildError) as raised:
        plan.run(step)
    return str(raised.value)


def test_every_unsupported_operator_is_named_at_once_with_its_module(myriad):
    graph = """g (float[1,8] x) => (float[1,8] y) <float[1] c = {1}> {
        ["first"] a = Sin(x)  ["fine"] b = Relu(a)  ["second"] h = HardSwish(b)  ["third"] t = Sin(h)
        ["folded"] k = Cos(c)  ["last"] s = Softsign(t)  y = Add(s, k) }"""
    message = failure(myriad(graph, RAW, opset=14, modules={"first": "embed.wave"}))
    assert 'Sin "first" (module embed.wave), Sin "third": the Myriad X has no such operator' in message
    assert 'HardSwish "second": OpenVINO 2021.4 does not know this operator' in message
    assert 'Softsign "last"' in message
    assert "fine" not in message and "folded" not in message and ".cpp" not in message


def test_a_fused_normalisation_is_traced_to_its_node_and_the_way_out(myriad):
    message = failure(myriad(WITH_NORM, RAW))
    assert 'Div "norm": it is part of a normalisation' in message
    assert "`block_mvn`" in message


def test_integer_arithmetic_points_to_cast_around(myriad):
    graph = 'g (int64[1,8] a, int64[1,8] b) => (bool[1,8] y) { ["less"] y = Less(a, b) }'
    assert 'Less "less": the Myriad X has this operator for floats only' in failure(myriad(graph, RAW))


def test_a_pad_with_minus_infinity_builds_or_names_its_node(myriad):
    graph = """g (float[1,2,4,4] x) => (float[1,2,4,4] y) <int64[8] pads = {0,0,1,1,0,0,0,0}> {
        ["border"] p = Pad(x, pads, low)  y = MaxPool<kernel_shape=[2,2]>(p) }"""
    weights = {"low": np.array(-np.inf)}
    assert 'Pad "border"' in failure(myriad(graph, RAW, weights=weights))
    assert myriad(graph, weights=weights).run("myriad").facts["stages"]


def test_model_optimizers_failure_names_the_node(openvino):
    graph = 'g (float[1,8] x) => (float[1,8] y) { ["act"] y = HardSwish(x) }'
    message = failure(openvino(graph, RAW | {"release": "2021.4"}, opset=14), "openvino")
    assert 'HardSwish "act": OpenVINO 2021.4 does not know this operator' in message


def test_a_dynamic_input_gets_the_line_to_add(myriad):
    message = failure(myriad("g (float[n,3,h,8] x) => (float[n,3,h,8] y) { y = Relu(x) }", RAW))
    assert "- set_shapes: {x: [1, 3, 224, 8]}" in message


def test_a_compile_that_stalls_ends_at_the_time_limit_and_names_the_suspect(myriad):
    graph = 'g (float[3136,96] x) => (float[3136,24] y) { ["fc"] y = Gemm<transB=1>(x, w) }'
    message = failure(myriad(graph, RAW | {"timeout": 1}, weights={"w": (24, 96)}))
    assert "had not finished after 1 s" in message
    assert 'such as Gemm "fc"' in message
    assert "`hardware_acceleration: false`" in message


def reduced(plan):
    return search.reduce(plan.steps, plan.model, plan.samples, lambda count: None)


def test_reduce_keeps_the_first_failure_and_not_another(myriad):
    graph = """g (float[1,8] x) => (float[1,8] y) {
        a = Relu(x)  ["wave"] b = Sin(a)  c = Add(a, b)  y = Atan(c) }"""
    result = reduced(myriad(graph, RAW))
    assert [node.name for node in result.model.graph.node] == ["wave"]
    onnx.checker.check_model(result.model, full_check=True)


@pytest.mark.slow
def test_reduce_keeps_all_the_nodes_that_fail_only_together(myriad):
    result = reduced(myriad(WITH_NORM, RAW))
    assert [node.output[0] for node in result.model.graph.node] == list("mdpvesn")


def test_reduce_finds_the_node_behind_a_wrong_result(myriad):
    graph = "g (float[1,4,3,3] x) => (float[1,4,3,3] y) { r = Tanh(x)  y = Softmax<axis=1>(r) }"
    result = reduced(myriad(graph, RAW))
    assert [node.op_type for node in result.model.graph.node] == ["Softmax"]
    assert result.failure.step == "myriad-verify"


@given(st.sets(st.integers(0, 99), min_size=1, max_size=5))
def test_the_search_ends_at_exactly_the_culprits(culprits):
    trials = []

    def fails(items):
        trials.append(items)
        return culprits <= set(items)

    assert search.smallest(list(range(100)), fails) == sorted(culprits)
    assert len(trials) <= 22 * len(culprits)
