"""What a target gets for what it asks."""

import onnx
import pytest

from modelbuild.check.verify import compare, seeded
from modelbuild.graph import interface, shapes, walk
from modelbuild.graph.lower import lower
from modelbuild.graph.run import Session


def parse(text, opset):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')


def lowered(text, source=17, **needs):
    """The operators that are left, once onnxruntime has shown that the results are the same."""
    samples = seeded.of_model(parse(text, source))[:2]
    model = lower(parse(text, source), **needs).model
    assert shapes.problem(model) is None
    compare.check(Session(model), samples, compare.FP32, "lowering")
    return [node.op_type for node in walk.nodes(model)]


def test_only_what_is_lacking_is_rewritten():
    text = "g (float[2,3] x) => (float[2,3] y) { a = Abs(x)  s = Softsign(a)  y = Erf(s) }"
    assert lowered(text, lacks=["Abs", "Erf"]) == ["Neg", "Max", "Softsign", "Erf"]


def test_a_form_leaves_the_rest_of_its_operator():
    text = """g (float[4] x, int32[4] i, int32[4] j) => (bool[4] y, bool[4] z) <float k = {0}> {
        y = Less(x, k)  z = Less(i, j) }"""
    assert lowered(text, lacks=["Less:integer"]) == ["Less", "Min", "Equal", "Not"]


@pytest.mark.parametrize("name", ["Conv:4d", "Convolution"])
def test_an_unknown_name_is_a_programming_error(name):
    with pytest.raises(ValueError, match=name):
        lower(parse("g (float[4] x) => (float[4] y) { y = Neg(x) }", 17), lacks=[name])


@pytest.mark.parametrize(("source", "highest", "expected"), [(20, 13, 13), (13, 20, 13), (9, None, 12)])
def test_the_opset_is_the_models_own_where_it_can_be(source, highest, expected):
    model = parse("g (float[4] x) => (float[4] y) { y = Abs(x) }", source)
    assert interface.opset(lower(model, lacks=["Abs"], opset=highest).model) == expected


def test_the_notes_say_what_was_done():
    model = parse("g (float[N,4] x) => (float[N,4] y) { y = Selu(x) }", 17)
    assert lower(model, lacks=["Selu"], opset=13, static=True).notes == [
        "the dynamic batch of x is fixed at 1",
        "rewritten: opset 17 to 13, selu x1",
    ]


def test_quantized_weights_stay_quantized():
    text = """g (float[2] x) => (float[2] y) <int8[2] q = {1, 2}, float s = {0.5}> {
        w = DequantizeLinear(q, s)  y = Mul(x, w) }"""
    assert lowered(text) == ["DequantizeLinear", "Mul"]
    assert lowered(text, lacks=["DequantizeLinear"]) == ["Mul"]


def test_subgraphs_are_rewritten():
    text = """g (float[4] x, bool c) => (float[4] y) {
        y = If(c) <then_branch = a () => (float[4] t) { t = Abs(x) },
                   else_branch = b () => (float[4] t) { t = Identity(x) }> }"""
    assert sorted(lowered(text, lacks=["Abs"])) == ["Identity", "If", "Max", "Neg"]
