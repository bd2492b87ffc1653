"""The steps that remove, change, insert and replace nodes."""

import numpy as np
import onnx
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.graph import walk

LOOP = """g (float[3] x) => (float[3] y) <int64 turns = {2}, bool go = {1}> {
    [outer] a = Identity(x)
    y = Loop(turns, go, a) <body = b (int64 i, bool on, float[3] v) => (bool still, float[3] w)
        <float k = {2}> {
        still = And(on, on)  [scale] m = Mul(v, k)  [leak] l = LeakyRelu(m)  s = Add(l, a)
        [inner] w = Identity(s)
    }>
}"""
FORK = """g (float[3] x) => (float[3] y, float[3] z) {
    [first] a = Neg(x)  [left] y = Relu(a)  [right] z = Abs(a)
}"""
X = np.float32([-1, 0.5, 2])
DOUBLE = "twice (float[3] i) => (float[3] o) <float k = {2}> { o = Mul(i, k) }"


def changing(step, **options):
    return [{step: options, "changes_results": True}]


def loop(scale=2, activation=lambda m: np.where(m < 0, 0.01 * m, m)):
    return activation((activation(X * scale) + X) * scale) + X


def test_removing_nodes_reaches_into_a_loop(operate):
    done = operate(LOOP, "[remove_nodes: {nodes: {op: Identity}}]")
    assert "Identity" not in [node.op_type for node in walk.nodes(done.model)]
    np.testing.assert_allclose(done(x=X), loop(), rtol=1e-6)


def test_removing_a_chain_of_last_nodes_keeps_the_outputs_names(operate):
    graph = """g (float[3] x) => (float[3] y, float[3] z, float[3] w) <float one = {1}> {
        a = Neg(x)  [drop_1] b = Mul(one, a)  [drop_2] y, mask = Dropout(b)  [drop_3] z = Identity(a)
        w = Abs(b)
    }"""
    done = operate(graph, "[remove_nodes: {nodes: 'drop_*'}]")
    assert list(done.shapes("output")) == ["y", "z", "w"]
    assert sorted(done.ops) == ["Abs", "Identity", "Neg"]


def test_removing_a_node_declares_the_outputs_new_shape_and_type(operate):
    graph = "g (float[2,3] x) => (int64[2,1] y) { a = Neg(x)  y = ArgMax <axis = 1> (a) }"
    done = operate(graph, changing("remove_nodes", nodes={"op": "ArgMax"}))
    assert done.result.facts["outputs"] == [{"name": "y", "dtype": "float32", "shape": [2, 3]}]


def test_a_node_with_two_outputs_in_use_cannot_be_removed(operate):
    with pytest.raises(BuildError, match='its output "b" is used too'):
        operate(
            "g (float[4] x) => (float[2] a, float[2] b) { a, b = Split(x) }", "[remove_nodes: {nodes: a}]"
        )


def test_an_attribute_gets_the_type_that_the_operator_declares(operate):
    done = operate(LOOP, changing("set_attribute", nodes={"op": "LeakyRelu"}, name="alpha", value=1))
    np.testing.assert_allclose(done(x=X), loop(activation=lambda m: m))


@pytest.mark.parametrize(
    ("node", "name", "value", "dtype", "shape"),
    [
        ("Transpose(x)", "perm", [0, 1], "float32", [2, 3]),
        ("ReduceMax(x)", "axes", 1, "float32", [2, 1]),
        ("Cast <to = 1> (x)", "to", "int32", "int32", [2, 3]),
    ],
)
def test_the_output_follows_a_new_attribute(operate, node, name, value, dtype, shape):
    graph = f"g (float[2,3] x) => (float[?,?] y) {{ y = {node} }}"
    done = operate(graph, changing("set_attribute", nodes="y", name=name, value=value))
    assert done.result.facts["outputs"] == [{"name": "y", "dtype": dtype, "shape": shape}]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("set_attribute: {nodes: leak, name: alfa, value: 1}", "Closest: alpha"),
        ("set_attribute: {nodes: leak, name: alpha, value: [1, 2]}", "one value, not a list"),
        ("set_attribute: {nodes: leak, name: alpha, value: steep}", "must be numbers"),
        ("set_constant: {name: turn, value: 1}", "Closest: turns"),
        ("set_constant: {name: turns, value: 1.5}", "numbers that int64 can hold"),
        ("set_constant: {name: k, value: [[1], [2, 3]]}", "lists of equal length"),
        ("set_constant: {name: m, value: 1}", "is computed"),
        ("insert: {after: a, fragment: 'y = Relu(x'}", "not ONNX text"),
        ("insert: {after: a, fragment: 'y = Rellu(x)'}", "Closest: Relu"),
        ("insert: {after: a, fragment: 'y = Add(x, missing)'}", 'no tensor is named "missing"'),
        ("insert: {after: a, fragment: 'o = Add(i, y)'}", "cycle"),
        ("insert: {before: lake, fragment: 'y = Relu(x)'}", "Closest: leak"),
        (
            "replace: {nodes: leak, fragment: 'y = Add(p, q)'}",
            "has 1 inputs and 1 outputs, but the fragment has 2",
        ),
        ("replace: {inputs: [x, a], outputs: y, fragment: 'q = Relu(p)'}", r"has 1 inputs \(p\), not 2"),
    ],
)
def test_a_wrong_edit_is_explained(operate, step, message):
    with pytest.raises(BuildError, match=message):
        operate(LOOP, f"[{step}]")


def test_a_constant_in_a_loop_can_be_set(operate):
    np.testing.assert_allclose(
        operate(LOOP, changing("set_constant", name="k", value=3))(x=X), loop(3), rtol=1e-6
    )


@pytest.mark.parametrize(("value", "expected"), [(1, [1, 1, 2]), ([0, 0, 3], [0, 0.5, 3]), (-np.inf, X)])
def test_a_constant_node_can_be_set(operate, value, expected):
    graph = """g (float[3] x) => (float[3] y) {
        [floor] k = Constant <value_floats = [0.0, 0.0, 0.0]> ()  y = Max(x, k)
    }"""
    np.testing.assert_array_equal(
        operate(graph, changing("set_constant", name="floor", value=value))(x=X), expected
    )


@pytest.mark.parametrize(
    ("place", "factors"),
    [
        ({"after": "a"}, (2, 2)),
        ({"after": "x"}, (2, 2)),
        ({"after": "left"}, (2, 1)),
        ({"before": "right"}, (1, 2)),
    ],
)
def test_a_fragment_is_inserted_for_the_readers_of_that_place(operate, place, factors):
    done = operate(FORK, changing("insert", fragment=DOUBLE, **place))
    np.testing.assert_array_equal(done(x=X), [np.maximum(-X, 0) * factors[0], abs(X) * factors[1]])
    assert sorted(done.ops) == ["Abs", "Mul", "Neg", "Relu"]
    assert list(done.shapes("output")) == ["y", "z"]


def test_a_fragment_inside_a_loop_can_read_an_outer_tensor(operate):
    done = operate(LOOP, changing("insert", after="l", fragment="o = Min(i, x)"))
    np.testing.assert_allclose(
        done(x=X), loop(activation=lambda m: np.minimum(np.maximum(m, 0.01 * m), X)), rtol=1e-6
    )


@pytest.mark.parametrize(
    "fragment",
    [
        "n = Neg(p)  q = Max(p, n)",
        "(p) => (q) { n = Neg(p)  q = Max(p, n) }",
        "# no Abs\nplain (float[N] x) => (float[N] y) { a = Neg(x)  y = Max(x, a) }",
        '<ir_version: 8, opset_import: ["": 18]> g (float[3] p) => (float[3] q) {n = Neg(p) q = Max(p, n)}',
    ],
)
def test_each_selected_node_is_replaced_by_a_fragment_in_any_form(operate, fragment):
    graph = "g (float[3] x) => (float[3] y) { a = Abs(x)  b = Sin(a)  y = Abs(b) }"
    done = operate(graph, [{"replace": {"nodes": {"op": "Abs"}, "fragment": fragment}}], opset=11)
    assert done.ops == ["Neg", "Max", "Sin", "Neg", "Max"]
    assert done.model.opset_import == [onnx.helper.make_opsetid("", 11)]


@pytest.mark.parametrize(
    "options", [{"fragment": "z = Abs(x)"}, {"inputs": "x", "outputs": "z", "fragment": "q = Abs(p)"}]
)
def test_all_between_some_tensors_is_replaced_and_what_others_need_stays(operate, options):
    done = operate(FORK, [{"replace": options}])
    assert {node.op_type: node.input[0] for node in done.model.graph.node} == {
        "Neg": "x",
        "Relu": "a",
        "Abs": "x",
    }
