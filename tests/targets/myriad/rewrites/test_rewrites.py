"""What each rewrite writes, and what it leaves alone."""

import numpy as np
import onnx
import pytest

from modelbuild.check.verify import compare, seeded
from modelbuild.graph import interface, shapes
from modelbuild.graph.lower import lower
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.rewrites import ALWAYS, SHARED
from modelbuild.graph.run import Session
from modelbuild.targets.myriad.legalize import legalize
from modelbuild.targets.myriad.rewrites import LACKS, REWRITES


def ops(legal):
    return [node.op_type for node in legal.model.graph.node]


def largest_constant(model):
    return max(np.abs(onnx.numpy_helper.to_array(tensor)).max() for tensor in model.graph.initializer)


def test_it_keeps_results_and_interface_with_only_the_rewrites_it_needs(case, parse, legalized):
    source, legal = parse(case.text, case.opset), legalized(case.text, case.opset)
    assert {rule.name for rule in legal.applied if not rule.cleanup} == case.rewrites
    assert shapes.problem(legal.model) is None
    assert interface.outputs(legal.model) == interface.outputs(source)
    assert [value.name for value in legal.model.graph.input] == [value.name for value in source.graph.input]


def test_a_legal_graph_needs_no_second_pass(case, parse):
    again = legalize(legalize(parse(case.text, case.opset)).model)
    # That one cannot tell that a byte output has been floored already.
    assert {rule.name for rule in again.applied if not rule.cleanup} <= {"narrow_integers"}


def test_the_shared_rewrites_also_serve_a_new_opset(case, parse):
    source = to_opset(parse(case.text, case.opset), 21)
    # ONNX's checker fails on its own definition of MeanVarianceNormalization.
    samples, problem = seeded.of_model(source)[:1], shapes.problem(source)
    model = lower(source, lacks=LACKS).model
    assert shapes.problem(model) in (None, problem)
    compare.check(Session(model), samples, compare.FP32, "lowering")


def test_every_rewrite_has_a_graph(cases):
    covered = {name for case in cases for name in case.rewrites} - {"decomposition"}
    covered |= {"constant_branch", "counted_loop", "counted_scan", "score_threshold"}
    chosen = [*ALWAYS, *REWRITES, *(rule for rule in SHARED if rule.forms.intersection(LACKS))]
    assert {rule.name for rule in chosen if not rule.cleanup} == covered


def test_an_mlp_is_two_convolutions_with_no_transpose_between_them(legalized):
    legal = legalized("""mlp (float[1,12,8] x) => (float[1,12,8] y) {
        a = MatMul(x, W8x32)  b = Add(a, W32)  c = Sigmoid(b)  d = Mul(b, c)  y = MatMul(d, W32x8) }""")
    assert ops(legal) == [
        "Reshape",
        "Transpose",
        "Conv",
        "Add",
        "Sigmoid",
        "Mul",
        "Conv",
        "Transpose",
        "Reshape",
    ]


def test_queries_and_keys_share_one_transposed_input(legalized):
    legal = legalized("""qk (float[1,12,8] x) => (float[1,12,4] q, float[1,12,6] k) {
        q = MatMul(x, W8x4)  k = MatMul(x, W8x6) }""")
    assert len({node.input[0] for node in legal.model.graph.node if node.op_type == "Conv"}) == 1


def test_a_linear_layer_over_one_row_stays(legalized):
    assert ops(legalized("head (float[1,8] x) => (float[1,4] y) { y = Gemm(x, W8x4, W4) }")) == ["Gemm"]


def test_an_expand_that_broadcasting_makes_needless_is_dropped(legalized):
    legal = legalized("""unit (float[3,4] x) => (float[3,4] y) {
        n = ReduceL2<axes=[1]>(x)  s = Shape(x)  e = Expand(n, s)  y = Div(x, e) }""")
    assert ops(legal) == ["ReduceL2", "Div"]


@pytest.mark.parametrize("mask", ["-1e9", "-inf", "-3.4e38"])
def test_a_mask_before_a_softmax_fits_fp16(mask, legalized):
    legal = legalized(f"""masked (float[2,3] x) => (float[3,2] y) <float[3] mask = {{0, {mask}, 0}}> {{
        a = Add(x, mask)  s = Softmax<axis=1>(a)  y = Transpose(s) }}""")
    assert largest_constant(legal.model) == 10000


def test_a_large_constant_that_reaches_an_output_is_no_mask(legalized):
    legal = legalized("""scaled (float[2,3] x) => (float[2,3] y, float[2,3] z) <float k = {-1e9}> {
        a = Add(x, k)  y = Softmax<axis=1>(a)  z = Neg(a) }""")
    assert largest_constant(legal.model) == 1e9


@pytest.mark.parametrize("op", ["Less", "LessOrEqual", "Greater", "GreaterOrEqual"])
def test_integers_are_compared_without_floats(op, legalized):
    legal = legalized(
        f"c (int32[64] a, int32[64] b) => (int32[64] y) {{ m = {op}(a, b)  y = Where(m, a, b) }}"
    )
    assert "Cast" not in ops(legal) and op not in ops(legal)


def test_a_branch_on_a_shape_is_taken_and_rewritten(legalized):
    legal = legalized("""branch (float[1,4,1] x) => (float[1,4] y) <int64 last = {2}, int64 one = {1}> {
        s = Shape(x)  d = Gather(s, last)  c = Equal(d, one)
        y = If(c) <then_branch = a () => (float[1,4] t) { q = Squeeze<axes=[2]>(x)  t = Abs(q) },
                   else_branch = b () => (float[1,4] e) { e = Flatten(x) }> }""")
    assert ops(legal) == ["Squeeze", "Neg", "Max"]


def test_a_branch_on_the_data_stays_and_reads_what_was_rewritten(legalized):
    legal = legalized("""branch (float[4] x) => (float[4] y) <float zero = {0}> {
        i = Identity(x)  m = Abs(x)  s = ReduceSum<keepdims=0>(x)  c = Greater(s, zero)
        y = If(c) <then_branch = a () => (float[4] t) { t = Neg(m) },
                   else_branch = b () => (float[4] e) { e = Add(i, m) }> }""")
    assert "If" in ops(legal) and "Abs" not in ops(legal)


def test_suppression_keeps_boxes_with_negative_scores(legalized):
    legal = legalized("""nms (float[1,20,4] boxes, float[1,2,20] scores) => (int64[?,3] y)
        <int64[1] most = {20}, float[1] overlap = {0.5}>
        { y = NonMaxSuppression(boxes, scores, most, overlap) }""")
    (node,) = legal.model.graph.node
    (threshold,) = (tensor for tensor in legal.model.graph.initializer if tensor.name == node.input[4])
    assert onnx.numpy_helper.to_array(threshold) == -65504


def test_an_lstm_that_clips_is_left_for_the_diagnosis(legalized):
    text = (
        "r (float[3,1,2] x) => (float[3,1,1,4] y) { y = LSTM<hidden_size=4, clip=1.0>(x, W1x16x2, W1x16x4) }"
    )
    assert ops(legalized(text)) == ["LSTM"]
