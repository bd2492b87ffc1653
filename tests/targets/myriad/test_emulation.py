"""What a build makes of running its blob: rounding is a figure, and a wrong stage fails."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from modelbuild.api.errors import BuildError
from modelbuild.check.diff import comparison
from modelbuild.check.models import open_model
from modelbuild.check.reduce import search, trial
from modelbuild.check.verify.compare import Mismatch
from modelbuild.cli import inspect
from modelbuild.graph.model import OnnxModel
from modelbuild.targets.myriad import compiler, faint, superblob, verify
from modelbuild.targets.myriad.emulator.call import DEFINITIONS

RAW = {"legalize": False}
POOLED = """g (float[1,4,12,12] x) => (float[1,8,12,12] y) {
    a = Conv<pads=[1,1,1,1]>(x, w)  r = Relu(a)
    [pool] p = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=%d>(r)
    s = Sigmoid(p)  y = Conv(s, v) }"""
WEIGHTS = {"w": (8, 4, 3, 3), "v": (8, 8, 1, 1)}


@pytest.fixture(scope="module")
def right(myriad):
    return myriad(POOLED % 1, RAW, weights=WEIGHTS)


@pytest.fixture(scope="module")
def wrong(myriad):
    """The convolution engine counts the padding, whatever the graph says."""
    return myriad(POOLED % 0, RAW, weights=WEIGHTS, modules={"pool": "mixer.pool"})


def test_a_right_blob_is_emulated_with_both_figures(right):
    result = right.run("myriad-verify")
    figures = result.verification
    assert (result.facts["verified"], result.warnings) == ("emulated", [])
    assert "emulated, not on a device" in result.summary
    assert 0 < figures["error"] < figures["fp16_error"] < figures["tolerance"] == 0.002


def test_a_wrong_stage_fails_and_is_named_by_the_users_node(wrong):
    with pytest.raises(Mismatch) as failure:
        wrong.run("myriad-verify")
    assert 'the blob changes the output "y"' in str(failure.value)
    assert (
        'gets this wrong: AveragePool "pool" (module mixer.pool). With `hardware_acceleration: false`'
        in str(failure.value)
    )


@pytest.mark.slow
def test_a_wrong_epsilon_shows_only_on_a_faint_input(myriad):
    graph = """g (float[1,4,64] x) => (float[1,4,64] y) <float two = {2}, float eps = {1e-5}> {
        m = ReduceMean<axes=[2]>(x)  d = Sub(x, m)  q = Pow(d, two)  v = ReduceMean<axes=[2]>(q)
        e = Add(v, eps)  r = Sqrt(e)  [divide] y = Div(d, r) }"""
    with pytest.raises(Mismatch, match=r'(?s)on a low-contrast input.*Div "divide"'):
        myriad(graph, RAW).run("myriad-verify")


def test_faint_inputs_leave_out_only_what_follows_a_choice_among_their_values(myriad):
    plan = myriad(
        """g (float[1,8] x, int64[1,8] ids) => (float[1,8] masked, int64[1,1] best) <int64 pad = {0}> {
        is_pad = Equal(ids, pad)  mask = Cast<to=1>(is_pad)  masked = Sub(x, mask)
        best = ArgMax<axis=1>(masked) }"""
    )
    low, flat = dict(faint.samples(plan.root / trial.MODEL.step, plan.samples[0])).values()
    assert list(low.outputs) == list(flat.outputs) == ["masked"]
    assert np.ptp(flat.inputs["x"]) == 0 < np.ptp(low.inputs["x"]) < 0.1


@pytest.mark.slow
def test_a_guard_that_fp16_loses_is_no_wrong_stage(myriad):
    graph = """g (float[1,4,60] x) => (float[1,4,60] y) <float guard = {1e-9}> {
        m = ReduceMean<axes=[2]>(x)  d = Sub(x, m)  q = Mul(d, d)  v = ReduceMean<axes=[2]>(q)
        r = Sqrt(v)  e = Add(r, guard)  y = Div(d, e) }"""
    plan = myriad(graph, RAW)
    assert plan.run("myriad-verify").facts["verified"] == "emulated"
    assert "turns these constants into 0" in plan.run("fp16-unlegalized").warnings[0]


def test_rounded_constants_are_a_warning_however_much_they_change(myriad):
    graph = "g (float[1,64] x) => (float[1,64] y) { a = Add(x, big)  t = Relu(a)  y = Sub(t, nearly) }"
    big = np.random.default_rng(0).uniform(500, 1000, (1, 64))
    result = myriad(graph, RAW, weights={"big": big, "nearly": big + 0.3}).run("myriad-verify")
    assert result.facts["verified"] == "emulated"
    assert 0.02 < result.verification["error"] <= result.verification["tolerance"]
    assert "verified" not in result.summary
    assert 'rounding the constants of the blob to FP16 changes the output "y" by' in result.warnings[0]


@pytest.mark.slow
def test_scores_do_not_hide_beside_boxes_unless_the_recipe_gives_a_tolerance(myriad):
    graph = """g (float[1,8,12,12] x) => (float[1,16,12,12] y) <float k = {640}> { s = Sigmoid(x)
        boxes = Mul(x, k)  p = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(s)
        y = Concat<axis=1>(boxes, p) }"""
    with pytest.raises(Mismatch, match="AveragePool"):
        myriad(graph, RAW).run("myriad-verify")
    (warning,) = myriad(graph, RAW, tolerance=0.01).run("myriad-verify").warnings
    assert 'changes the small values of the output "y"' in warning


@pytest.mark.slow
def test_an_output_that_is_constant_on_every_sample_is_not_called_verified(myriad):
    graph = "g (float[1,8] x) => (float[1,8] y) <float k = {-100}> { a = Add(x, k)  y = Relu(a) }"
    result = myriad(graph, RAW).run("myriad-verify")
    assert (result.facts["verified"], result.verification["not_compared"]) == ("no", ["y"])


@pytest.mark.slow
def test_a_bias_that_is_rounded_together_with_a_grid_is_no_wrong_stage(myriad):
    graph = """g (float[1,4,8,8] x) => (float[1,2,8,8] y) {
        c = Conv(x, w, b)  moved = Add(grid, c)  r = Relu(moved)  y = Sub(r, grid) }"""
    weights = {"w": (2, 4, 1, 1), "b": (2,), "grid": np.arange(128).reshape(1, 2, 8, 8) + 100}
    figures = myriad(graph, weights=weights).run("myriad-verify").verification
    assert 0.01 < figures["error"] <= figures["tolerance"]


def test_an_overflow_between_stages_is_a_warning(myriad):
    graph = """g (float[1,64] x) => (float[1,64] y) <float k = {8}> {
        a = Mul(x, k)  e = Exp(a)  y = Log(e) }"""
    result = myriad(graph, RAW).run("myriad-verify")
    assert result.verification["error"] < 1e-4 and result.verification["fp16_error"] == "infinite"
    assert result.warnings == ['in the emulator, FP16 changes the output "y" to NaN or infinity.']


def test_an_index_that_rounding_tips_over_is_no_fault(myriad):
    graph = "g (float[1,8,40,40] x) => (int64[1,1,40,40] y) { c = Conv(x, w)  y = ArgMax<axis=1>(c) }"
    close = np.random.default_rng(0).normal(1, 0.01, (16, 8, 1, 1))
    assert myriad(graph, weights={"w": close}).run("myriad-verify").verification["error"] > 0.01


def test_an_unknown_stage_is_named_and_the_check_is_indirect(myriad, monkeypatch):
    monkeypatch.delitem(DEFINITIONS, "Sigmoid")
    result = myriad(POOLED % 1, RAW, weights=WEIGHTS).run("myriad-verify")
    assert result.facts["verified"] == "indirect"
    assert result.warnings == [
        "the blob itself is not verified: the emulator does not know the stage Sigmoid."
    ]
    assert result.verification["ran_on"] == "the CPU plugin of OpenVINO 2021.4"


@pytest.mark.slow
def test_no_second_runtime_overrules_an_indirect_check(myriad, monkeypatch):
    monkeypatch.delitem(DEFINITIONS, "MyriadXHwOp")
    graph = """g (float[1,4,8,8] x) => (float[1,4,8,8] y) <int64[8] pads = {0,0,1,1,0,0,1,1}>
        { p = Pad(x, pads)  y = MaxPool<kernel_shape=[3,3]>(p) }"""
    negative = {"x": -np.random.default_rng(0).random((1, 4, 8, 8), np.float32)}
    with pytest.raises(Mismatch, match="the blob's network changes"):
        myriad(graph, RAW, inputs=negative).run("myriad-verify")


@pytest.mark.slow
def test_an_interleaved_input_that_is_compiled_as_planar_fails(myriad, monkeypatch):
    """Its sides are as long as its channels are many, so only the values can tell."""
    graph = "g (float[1,3,3,3] x) => (float[1,8,3,3] y) { t = Transpose<perm=[0,3,1,2]>(x)  y = Conv(t, w) }"
    settings = {"weights": {"w": (8, 3, 1, 1)}, "feeds": {"x": {"layout": "NHWC"}}}
    assert myriad(graph, RAW, **settings).run("myriad-verify").facts["verified"] == "emulated"
    request = compiler._request
    monkeypatch.setattr(compiler, "_request", lambda *arguments: request(*arguments) | {"interleaved": []})
    with pytest.raises(BuildError, match="changed the blob's NHWC inputs"):
        myriad(graph, RAW, **settings).run("myriad")
    monkeypatch.setattr(compiler, "_check_header", lambda *arguments: None)
    monkeypatch.setattr(verify.culprit, "SECONDS", 0)
    with pytest.raises(Mismatch):
        myriad(graph, RAW, **settings).run("myriad-verify")


def test_diff_pairs_stages_with_nodes_and_finds_the_wrong_one(right, wrong):
    def compared(plan):
        source = OnnxModel(plan.root / trial.MODEL.step / "model.onnx")
        return comparison.compare(source, open_model(plan.file("myriad", "model.blob")))

    record = compared(right)
    assert record["divergence"] is None
    assert [pair["a"] for pair in record["pairs"]][-4:] == ["r", "p", "s", "y"]
    divergence = compared(wrong)["divergence"]
    assert (divergence["a"], divergence["op"]) == ("p", "HwAvgPool")


@pytest.mark.slow
def test_diff_names_a_layer_that_is_cut_into_tiles_by_its_node(myriad):
    graph = "g (float[1,16,120,160] x) => (float[1,16,118,158] y) { c = Conv(x, w)  y = Sigmoid(c) }"
    kernel = np.random.default_rng(0).normal(0, 0.1, (16, 16, 3, 3))
    blob = open_model(myriad(graph, RAW, weights={"w": kernel}).file("myriad", "model.blob"))
    assert [node.op for node in blob.describe().nodes].count("HwConv") > 1
    other = myriad(graph, RAW, weights={"w": kernel * 1.05}).model
    assert comparison.compare(OnnxModel(other), blob)["divergence"]["a"] == "c"


def test_inspect_lists_the_stages(right):
    arguments = [str(right.file("myriad", "model.blob")), "--nodes", "--json"]
    nodes = json.loads(CliRunner().invoke(inspect.command, arguments, catch_exceptions=False).output)["nodes"]
    assert "HwAvgPool" in CliRunner().invoke(inspect.command, arguments[:-1], catch_exceptions=False).output
    first = next(node for node in nodes if node["op"] == "HwConv")
    assert first["attributes"] == {"kernel": [3, 3], "stride": 1, "padded": True, "relu": True}
    assert (first["outputs"][0]["shape"], nodes[-1]["outputs"][0]["name"]) == ([1, 8, 12, 12], "y")


@pytest.mark.slow
def test_reduce_keeps_only_the_wrong_node(wrong):
    reduced = search.reduce(wrong.steps, wrong.model, wrong.samples, lambda count: None)
    assert [node.name for node in reduced.model.graph.node] == ["pool"]


@pytest.mark.slow
def test_a_superblob_is_emulated_for_several_shave_counts(myriad):
    options = RAW | {"superblob": True}
    plan = myriad(POOLED % 1, options, weights=WEIGHTS)
    errors = plan.run("superblob").facts["emulated"]
    assert list(errors) == ["1", "6", "8", "16"] and 0 < max(errors.values()) < 0.002
    sample = plan.samples[0]
    found = open_model(plan.file("superblob", superblob.FILE)).run(sample.inputs)["y"]
    np.testing.assert_allclose(found, sample.outputs["y"], atol=1e-3)
    with pytest.raises(Mismatch, match=r'(?s)blob for 1 shaves changes.*AveragePool "pool"'):
        myriad(POOLED % 0, options, weights=WEIGHTS).run("superblob")
