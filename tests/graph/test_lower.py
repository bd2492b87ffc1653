"""What a target gets for what it asks."""

import onnx
import pytest

from benchmarks.sweep import cases
from modelbuild.check.verify import compare, seeded
from modelbuild.graph import interface, shapes, walk
from modelbuild.graph.branches import fold_branches
from modelbuild.graph.lower import lower
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.rewrites import control_flow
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


BRANCH = """g (float[N,4,%s] x) => (float[N,4] y) <int64 last = {2}, int64 one = {1}, int64[1] axes = {2}> {
    s = Shape(x)  d = Gather(s, last)  c = Equal(d, one)
    y = If(c) <then_branch = a () => (float[N,4] t) { [squeeze] q = Squeeze(x, axes)  t = Neg(q) },
               else_branch = b () => (float[N,4] t) { t = ReduceSum<keepdims=0>(x, axes) }> }"""


def test_a_branch_on_one_fixed_size_is_taken_though_the_batch_is_dynamic():
    assert lowered(BRANCH % 1) == ["Squeeze", "Neg"]
    assert [node.op_type for node in lower(parse(BRANCH % 3, 17)).model.graph.node] == ["ReduceSum"]
    assert "If" in lowered(BRANCH % "T")


def test_folding_only_branches_keeps_names_and_leaves_other_models_alone():
    squeeze = fold_branches(parse(BRANCH % 1, 17)).graph.node[0]
    assert (squeeze.name, *squeeze.output) == ("squeeze", "q")
    undecided = parse(BRANCH % "T", 17)
    assert fold_branches(undecided) is undecided


LOOP = """g (float[2] x) => (float[2] y, float[?,2] all)
    <int64 n = {%d}, bool go = {1}, int64 two = {2}, float big = {50}> {
    y, all = Loop(n, go, x) <body = body (int64 i, bool c, float[2] v) => (bool d, float[2] w, float[2] s) {
        w = Add(v, x)  s = Sin(w)  %s }> }"""


@pytest.mark.parametrize(
    ("count", "condition", "sines"),
    [
        (4, "d = Identity(c)", 4),
        (2**62, "d = Less(i, two)", 3),
        (4, "m = ReduceMax<keepdims=0>(w)  d = Less(m, big)", 1),
        (10_000, "d = Identity(c)", 1),
    ],
)
def test_a_loop_is_unrolled_if_its_count_is_known_and_modest(count, condition, sines, monkeypatch):
    monkeypatch.setattr(control_flow, "MOST_NODES", 30)
    ops = lowered(LOOP % (count, condition))
    assert (ops.count("Sin"), "Loop" in ops) == (sines, sines == 1)


def test_a_loop_that_fills_a_list_and_nests_a_branch():
    text = """g (float[3,2] x) => (float[2,3] y) <int64 n = {3}, bool go = {1}, int64 one = {1}> {
        empty = SequenceEmpty()  rows = SplitToSequence<keepdims=0>(x)
        full = Loop(n, go, empty)
        <body = body (int64 i, bool c, seq(float[2]) s) => (bool d, seq(float[2]) t) {
            d = Identity(c)  row = SequenceAt(rows, i)  odd = Equal(i, one)
            item = If(odd) <then_branch = a () => (float[2] r) { r = Neg(row) },
                            else_branch = b () => (float[2] r) { r = Exp(row) }>
            t = SequenceInsert(s, item) }>
        y = ConcatFromSequence<axis=1, new_axis=1>(full) }"""
    assert set(lowered(text)) == {"Gather", "Neg", "Exp", "Unsqueeze", "Concat"}


@pytest.mark.parametrize("backwards", ["[0]", "[1]"])
def test_a_scan_is_unrolled(backwards):
    text = f"""g (float[2] start, float[2,3] x) => (float[2] last, float[2,3] y) {{
        last, y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[-1],
            scan_input_directions={backwards}, scan_output_directions=[1],
            body = body (float[2] sum, float[2] item) => (float[2] next, float[2] out) {{
                next = Add(sum, item)  out = Tanh(next) }}>(start, x) }}"""
    assert lowered(text, opset=12).count("Tanh") == 3


@pytest.mark.parametrize("op", ["Gelu", "HardSwish", "Mish", "Softplus", "LogSoftmax", "Trilu"])
def test_an_operator_with_a_definition_is_decomposed(op):
    assert op not in lowered(f"g (float[N,3,3] x) => (float[N,3,3] y) {{ y = {op}(x) }}", 20, lacks=[op])


@pytest.mark.parametrize(("indices", "left"), [("0, 1, 2, 3", "Reshape"), ("0, 2, 1, 3", "Gather")])
def test_a_gather_of_every_index_in_order_is_a_reshape(indices, left):
    text = (
        f"g (float[3,4] x) => (float[3,2,2] y) <int64[2,2] i = {{{indices}}}> {{ y = Gather<axis=-1>(x, i) }}"
    )
    assert lowered(text) == [left]


@pytest.mark.parametrize(
    ("pads", "axes"), [("int64[4] p = {1, -1, 0, 2}", ""), ("int64[2] p = {2, 1}, int64[1] a = {-1}", ", a")]
)
def test_a_filled_pad_becomes_concat(pads, axes):
    text = f"g (float[2,3] x) => (float[?,?] y) <{pads}, float k = {{1.5}}> {{ y = Pad(x, p, k{axes}) }}"
    assert set(lowered(text, 18, lacks=["Pad:irregular"])) <= {"Slice", "Concat"}


def test_a_split_and_a_sigmoid_can_be_rewritten():
    text = "g (float[4] x) => (float[2] y, float[2] z) { s = Sigmoid(x)  y, z = Split(s) }"
    assert lowered(text, lacks=["Split", "Sigmoid"]) == ["Neg", "Exp", "Add", "Div", "Slice", "Slice"]


@pytest.mark.parametrize("source", [12, 20])
@pytest.mark.parametrize(
    ("family", "form"),
    [
        ("average_pool", "AveragePool:irregular"),
        ("max_pool", "MaxPool:dilated"),
        ("max_pool", "MaxPool:implicit"),
        ("convolution", "Conv:1d"),
        ("convolution", "Conv:implicit"),
        ("transposed_convolution", "ConvTranspose:dilated"),
        ("transposed_convolution", "ConvTranspose:extended"),
        ("transposed_convolution", "ConvTranspose:uneven"),
        ("pad", "Pad:irregular"),
        ("resize", "Resize:irregular"),
    ],
)
def test_seeded_windows_keep_their_results(family, form, source):
    rewritten = 0
    for case in filter(None, (cases.case_of(family, cases.build(family, seed)[0]) for seed in range(30))):
        if b"tf_half_pixel_for_nn" in case.model.SerializeToString() and source > 12:
            continue
        result = lower(to_opset(case.model, source), lacks=[form])
        (actual,) = Session(result.model)(case.inputs[0]).values()
        assert shapes.problem(result.model) is None and cases.error(actual, case.results[0]) < 1e-5
        rewritten += bool(result.rewrites)
    assert rewritten >= 3


@pytest.mark.parametrize(("batch", "shape"), [(0, "2,1,4"), (1, "2,1")])
def test_a_gather_nd_with_constant_indices_gathers_rows(batch, shape):
    text = f"g (float[2,3,4] x) => (float[{shape}] y) <int64[2,1,2] i = {{1,-1,0,2}}> "
    text += f"{{ y = GatherND<batch_dims={batch}>(x, i) }}"
    assert lowered(text, lacks=["GatherND:constant"])[:2] == ["Reshape", "Gather"]


@pytest.mark.parametrize("op", ["AveragePool", "MaxPool"])
def test_a_pool_that_onnx_overcounts_gives_its_true_size_to_what_follows(op):
    pool = f"{op}<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>"
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g (float[1,2,5] x) => (float[?,?,?] y) '
        f"{{ p = {pool}(x)  y = Neg(p) }}"
    )
    (sample, *_), result = seeded.of_model(model), lower(model, lacks=[f"{op}:overcounted"]).model
    assert interface.outputs(result)[0].shape == [1, 2, 3] and shapes.problem(result) is None
    assert (Session(result)(sample.inputs)["y"] == sample.outputs["y"]).all()


def test_a_window_larger_than_its_input_is_left_for_the_target_to_refuse():
    text = "g (float[1,1,3] x) => (float[1,1,1] y) "
    text += "{ y = MaxPool<kernel_shape=[3], dilations=[2], strides=[4]>(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    assert [node.op_type for node in lower(model, lacks=["MaxPool:dilated"]).model.graph.node] == ["MaxPool"]


def test_softplus_is_rewritten_so_that_it_cannot_overflow():
    text = "g (float[64] x) => (float[64] y) <float k = {200}> { a = Mul(x, k)  y = Softplus(a) }"
    assert "Softplus" not in lowered(text, lacks=["Softplus"])
