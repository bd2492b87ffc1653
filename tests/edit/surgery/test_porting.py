"""The steps that get a graph past the Myriad compiler."""

import numpy as np
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.graph import walk


def norm(x, y):
    return f"""
        {y}_mean = ReduceMean <axes = [-1]> ({x})  {y}_d = Sub({x}, {y}_mean)
        ["{y}/Pow"] {y}_sq = Pow({y}_d, two)
        {y}_var = ReduceMean <axes = [-1]> ({y}_sq)  {y}_sum = Add({y}_var, eps)  {y}_std = Sqrt({y}_sum)
        ["{y}/Div"] {y} = Div({y}_d, {y}_std)"""


CONSTANTS = "<float two = {2}, float eps = {0.00001}, float[4] w = {1, 2, 3, 4}, float[4] b = {4, 3, 2, 1}>"
NORMS = f"""g (float[2,3,4] x) => (float[2,3,4] y) {CONSTANTS} {{
    {norm("x", "first")}  s = Mul(first, w)  t = Add(s, b)  {norm("t", "second")}
    [plain] y = Pow(second, two)
}}"""


def powers(done):
    return [node.name for node in walk.nodes(done.model) if node.op_type == "Pow"]


@pytest.mark.parametrize("opset", [11, 17])
def test_block_mvn_survives_simplify_and_leaves_other_powers(operate, opset):
    done = operate(NORMS, "[block_mvn, simplify]", opset=opset)
    assert powers(done) == ["plain"]
    assert done.ops.count("ReduceMean") == 4


@pytest.mark.parametrize("nodes", ["second/Div", "{name: 'second/*'}", "{op: Pow, name: second/Pow}"])
def test_any_node_of_a_norm_selects_it(operate, nodes):
    assert powers(operate(NORMS, f"[block_mvn: {{nodes: {nodes}}}]")) == ["first/Pow", "plain"]


def test_a_selection_outside_every_norm_lists_the_norms(operate):
    with pytest.raises(BuildError, match="first/Div, second/Div"):
        operate(NORMS, "[block_mvn: {nodes: plain}]")


@pytest.mark.parametrize("opset", [17, 18])
@pytest.mark.parametrize(
    "node",
    [
        "LayerNormalization(x, w, b)",
        "LayerNormalization <axis = 2, epsilon = 0.1> (x, w)",
        "InstanceNormalization(x, w, b)",
        "MeanVarianceNormalization(x)",
    ],
)
def test_a_normalization_operator_is_spelt_out(operate, node, opset):
    graph = f"g (float[2,4,1,4] x) => (float[2,4,1,4] y) {CONSTANTS} {{ y = {node} }}"
    done = operate(graph, "[block_mvn: {nodes: y}, simplify]", opset=opset)
    assert set(done.ops) == {"ReduceMean", "Sub", "Mul", "Add", "Sqrt", "Div"}
    assert "verified" in done.result.summary


def test_a_norm_in_a_branch_is_blocked(operate):
    graph = f"""g (float[3,4] x, bool c) => (float[3,4] y) {CONSTANTS} {{
        y = If(c) <then_branch = t () => (float[3,4] p) {{ {norm("x", "p")} }},
                   else_branch = e () => (float[3,4] q) {{ q = Neg(x) }}>
    }}"""
    assert powers(operate(graph, "[block_mvn]")) == []


def integers(width, limit=3):
    return f"""g (float[2,{width}] x) => (bool[2,1] near, int64[2,3] spread)
        <int64 limit = {{{limit}}}, int64[2] size = {{2, 3}}> {{
        best = ArgMax <axis = 1> (x)  [less] near = Less(best, limit)  [expand] spread = Expand(best, size)
    }}"""


def test_cast_around_casts_data_and_not_shapes_and_survives_simplify(operate, signed):
    done = operate(
        integers(9), "[cast_around: {nodes: {op: [Less, Greater, Expand]}}, simplify, infer_shapes]"
    )
    graph = done.model.graph
    types = {v.name: v.type.tensor_type.elem_type for v in graph.value_info}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    read = {
        node.name: [types[name] for name in node.input]
        for node in graph.node
        if node.name in ("less", "expand")
    }
    assert read == {"less": [1, 1], "expand": [1, 7]}
    assert [each.dtype for each in done(x=signed(2, 9))] == [bool, np.int64]
    assert not done.warnings


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (integers(2049), ""),
        (integers(2050), "less (up to 2049)"),
        (integers(9, limit=3000), "less (up to 3000)"),
        ("g (int64[2] a, int64[2] b) => (bool[2] y) { [less] y = Less(a, b) }", "less (no known bound)"),
        ("g (uint8[2] a) => (bool[2] y) { i = Cast <to = 7> (a)  j = Add(i, i)  y = Less(i, j) }", ""),
        (
            "g (uint8[2] a) => (bool[2] y) { i = Cast <to = 7> (a)  j = Mul(i, i)  y = Less(i, j) }",
            "y (up to 65025)",
        ),
    ],
)
def test_cast_around_warns_just_where_integers_can_pass_2048(operate, graph, expected):
    warnings = operate(graph, "[cast_around: {nodes: {op: Less}}]").warnings
    assert ("2048" in warnings and expected in warnings) if expected else "2048" not in warnings


def test_a_cast_that_loses_digits_is_caught_and_one_that_does_nothing_is_said(operate):
    graph = "g (float[8] x) => (float[8] y) { y = Add(x, x) }"
    with pytest.raises(BuildError, match='changes the output "y"'):
        operate(graph, "[cast_around: {nodes: y, to: int32}]")
    assert "nothing was cast" in operate(graph, "[cast_around: {nodes: y}]").warnings
