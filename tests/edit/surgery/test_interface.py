"""The steps that change a model's inputs, outputs and opset."""

import numpy as np
import onnx
import pytest

from modelbuild.api.errors import BuildError

CHAIN = """g (float[N,4] x, float[N,4] other) => (float[N,4] y, int64[N,1] best) <float two = {2}> {
    [double] a = Mul(x, two)  b = Relu(a)  c = Neg(b)  y = Add(c, other)  best = ArgMax <axis = 1> (c)
}"""
BRANCHED = """g (float[2] x, bool c) => (float[2] y) {
    a = Neg(x)
    y = If(c) <then_branch = t () => (float[2] p) { deep = Abs(a)  p = Sqrt(deep) },
               else_branch = e () => (float[2] q) { q = Relu(a) }>
}"""
DETECTOR = """g (float[1,2] image) => (float[1,2] boxes, float[1,2] scores) <float k = {2}> {
    [n] t = Mul(image, k)  boxes = Neg(t)  scores = Relu(t)
}"""
DECODER = """g (float[1,2] offsets) => (float[1,2] boxes) <float k = {10}> {
    [n] t = Add(offsets, k)  boxes = Softmax(t)
}"""


def test_extract_makes_inner_tensors_the_ends_with_types_and_shapes(operate, signed):
    done, a = operate(CHAIN, "[extract: {inputs: a, outputs: [best, b]}]"), signed(3, 4)
    assert done.shapes("input") == {"a": ["N", 4]}
    assert list(done.shapes("output").items()) == [("best", ["N", 1]), ("b", ["N", 4])]
    np.testing.assert_array_equal(done(a=a)[1], np.maximum(a, 0))
    assert done.ops == ["Relu", "Neg", "ArgMax"]
    assert "verified" in done.result.summary


def test_either_end_of_an_extract_may_be_left_out(operate):
    assert list(operate(CHAIN, "[extract: {outputs: b}]").shapes("input")) == ["x"]
    assert list(operate(CHAIN, "[extract: {inputs: [other, c]}]").shapes("output")) == ["y", "best"]


def test_extract_names_the_input_that_is_still_needed(operate):
    with pytest.raises(BuildError, match="also depend on other"):
        operate(CHAIN, "[extract: {inputs: c}]")


def test_extract_can_cut_at_one_output_of_a_split_and_at_a_constant(operate, signed):
    graph = "g (float[4] x) => (float[2] y) <float k = {2}> { a, b = Split(x)  c = Sub(a, b)  y = Mul(c, k) }"
    done, x, a = operate(graph, "[extract: {inputs: [x, a, k]}]"), signed(4), signed(2)
    np.testing.assert_allclose(done(x=x, a=a, k=np.float32(3)), (a - x[2:]) * 3)


def test_extract_sees_what_a_branch_reads_but_cannot_cut_inside_it(operate):
    assert operate(BRANCHED, "[extract: {inputs: [a, c]}]").ops == ["If"]
    with pytest.raises(BuildError, match="inside the body of an If"):
        operate(BRANCHED, "[extract: {outputs: deep}]")


def test_rename_swaps_names_and_reaches_into_branches(operate):
    done = operate(BRANCHED, "[rename: {x: a, a: x, y: 'out:0', deep: deeper}]")
    assert done(a=np.float32([4, 9]), c=True).tolist() == [2, 3]
    assert list(done.shapes("output")) == ["out:0"]
    assert "verified" in done.result.summary


def test_rename_takes_a_node_too_and_refuses_a_name_in_use(operate):
    assert operate(CHAIN, "[rename: {double: twice}]").model.graph.node[0].name == "twice"
    with pytest.raises(BuildError, match='another tensor is named "b"'):
        operate(CHAIN, "[rename: {a: b}]")


def test_added_outputs_come_last_with_their_shapes(operate):
    done = operate(CHAIN, "[add_outputs: [c, a], add_outputs: y]")
    assert list(done.shapes("output").items())[2:] == [("c", ["N", 4]), ("a", ["N", 4])]
    assert '"y" is an output already' in done.warnings


@pytest.mark.parametrize("version", [11, 18, {"version": 11}])
def test_set_opset_converts_up_and_down(operate, version):
    graph = "g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax <axis = 1> (x) }"
    done = operate(graph, [{"set_opset": version}])
    assert done.model.opset_import[0].version == (18 if version == 18 else 11)
    assert "verified" in done.result.summary


@pytest.mark.parametrize(("ours", "theirs"), [(DETECTOR, DECODER), (DECODER, DETECTOR)])
def test_merge_joins_two_models_whichever_is_the_recipes(operate, signed, ours, theirs):
    done = operate(ours, "[merge: {recipe: other, connect: {boxes: offsets}}]", other=theirs)
    x = signed(1, 2)
    scores, boxes = done(image=x)
    assert list(done.shapes("output")) == ["scores", "boxes"]
    np.testing.assert_allclose(scores, np.maximum(2 * x, 0))
    np.testing.assert_allclose(boxes, np.exp(-2 * x) / np.exp(-2 * x).sum(), atol=1e-6)
    assert "verified" in done.result.summary


def test_merge_connects_equal_names_shares_inputs_and_keeps_the_recipes_opset(operate, model_of):
    other = model_of(
        "g (float[1,2] scores, float[1,2] image) => (float[1,2] z) { z = Sub(scores, image) }", 17
    )
    done = operate(DETECTOR, "[merge: {onnx: other.onnx}]", opset=11, other=other)
    assert [each.tolist() for each in done(image=np.float32([[1, -1]]))] == [[[-2, 2]], [[1, 1]]]
    assert done.model.opset_import[0].version == 11


def test_merge_feeds_one_output_to_two_inputs_of_which_one_is_passed_through(operate):
    other = "g (float[1,2] a, float[1,2] t) => (float[1,2] t, float[1,2] z) { z = Add(a, t) }"
    done = operate(DETECTOR, "[merge: {recipe: other, connect: {boxes: [a, t]}}]", other=other)
    assert list(done.shapes("output")) == ["scores", "t", "z"]
    assert [each.tolist() for each in done(image=np.float32([[1, -1]]))[1:]] == [[[-2, 2]], [[-4, 4]]]


def test_merge_raises_the_opset_if_the_other_cannot_be_lowered(operate, model_of):
    other = model_of("g (float[1,2] boxes) => (float[1,2] z) { z = Round(boxes) }", 11)
    done = operate(DETECTOR, "[merge: {recipe: other}]", opset=8, other=other)
    assert done.model.opset_import[0].version == 11
    assert "raised to opset 11" in done.notes


@pytest.mark.parametrize(
    ("connect", "other", "message"),
    [
        ("{boxs: offsets}", DECODER, 'no output "boxs". Closest: boxes'),
        ("{boxes: ofsets}", DECODER, 'no input "ofsets". Closest: offsets'),
        ("{boxes: offsets}", DECODER.replace("1,2", "1,3"), r"boxes float32\[1,2\] does not fit"),
        ("{scores: offsets}", DECODER, 'both models have an input or output named "boxes"'),
        ("{}", DECODER, "write `connect"),
    ],
)
def test_a_merge_that_does_not_fit_is_explained(operate, connect, other, message):
    with pytest.raises(BuildError, match=message):
        operate(DETECTOR, f"[merge: {{recipe: other, connect: {connect}}}]", other=other)


def test_an_input_can_become_a_constant(operate):
    done = operate(BRANCHED, "[set_constant: {name: c, value: false}, simplify]")
    assert done.ops == ["Neg", "Relu"]
    assert "verified" in done.result.summary
    assert done.model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
