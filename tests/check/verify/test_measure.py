"""What the comparison catches, and what it lets pass."""

import numpy as np
import onnx
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.check.verify import compare, measure, seeded
from modelbuild.check.verify.compare import Mismatch
from modelbuild.check.verify.detections import Detections
from modelbuild.check.verify.samples import Sample
from modelbuild.graph.run import Session

RANDOM = np.random.RandomState


def parsed(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> g {graph}')


def verified(expected, actual, precision="fp16", **options):
    """Each is a list of samples' outputs: an array, or arrays by name."""
    expected, actual = ([y if isinstance(y, dict) else {"y": y} for y in side] for side in (expected, actual))
    results = iter(actual)
    samples = [Sample({}, outputs) for outputs in expected]
    return compare.verify(lambda _: next(results), samples, "it", precision=precision, **options)


def head(seed, anchors=50, top=0.9, size=640):
    random = RANDOM(seed)
    return np.hstack([random.uniform(0, size, (anchors, 4)), random.uniform(0, top, (anchors, 3))])


@pytest.mark.parametrize(
    "layout", [lambda y: y[None], lambda y: y.T[None], lambda y: y.T[None, None, :, None]]
)
@pytest.mark.parametrize(
    ("top", "size", "factor", "precision"),
    [(0.9, 640, 0.9, "fp16"), (0.9, 8, 0.9, "fp16"), (0.01, 640, 0, "fp16"), (1e-5, 640, 0, "fp32")],
)
def test_boxes_do_not_hide_one_class_of_scores(layout, top, size, factor, precision):
    expected = [head(seed, top=top, size=size) for seed in (0, 1)]
    actual = [y * [1, 1, 1, 1, 1, factor, 1] for y in expected]
    with pytest.raises(Mismatch, match=r'"y" at \[(:,)+5[],]'):
        verified(list(map(layout, expected)), list(map(layout, actual)), precision)


def test_a_few_scores_beside_boxes_are_judged_by_their_own_size():
    expected = [np.array([[300, 400, 350, 500, score]]) for score in (0.7, 0.9)]
    with pytest.raises(Mismatch):
        verified(expected, [y - [0, 0, 0, 0, 0.2] for y in expected])


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo("f").min, -np.inf])
def test_a_mask_hides_nothing_wherever_it_lies(mask):
    logits = RANDOM(0).standard_normal((2, 6, 6)).astype("f")
    masked = RANDOM(1).uniform(size=logits.shape) < 0.5
    expected = np.where(masked, np.float32(mask), logits)
    assert verified(expected, np.where(masked, np.float32(mask * 0.999), logits)).verification["error"] < 2e-3
    with pytest.raises(Mismatch):
        verified(expected, np.where(masked, np.float32(mask), logits * 0.9))


@pytest.mark.parametrize("classes", [2, 10, 1000])
@pytest.mark.parametrize(
    "activation",
    [
        lambda x: x,
        lambda x: np.maximum(x, 0),
        lambda x: 1 / (1 + np.exp(8 - x)) + 100 * (np.arange(x.size) == 0),
    ],
    ids=["logits", "features", "low scores"],
)
def test_rounding_of_values_that_happen_to_be_small_is_no_fault(classes, activation):
    for seed in range(40):
        logits = RANDOM(seed).standard_normal((2, 1, classes)) * 2
        logits[..., 0] = 8
        noise = RANDOM(seed).uniform(-0.01, 0.01, logits.shape)
        verified(list(map(activation, logits)), list(map(activation, logits + noise)))


def test_the_recipes_tolerance_is_of_the_whole_output_and_a_channel_gets_a_warning():
    expected = [head(0), head(1)]
    result = verified(expected, [y * [1, 1, 1, 1, 1, 0, 1] for y in expected], given=0.01)
    assert result.verification["error"] < 0.01
    assert '"y" at [:,5]' in result.warnings[0]
    with pytest.raises(Mismatch):
        verified(expected, [y * 1.02 for y in expected], given=0.01)


def test_nan_where_a_number_is_due_is_an_infinite_error():
    assert measure.error(np.array([1, np.nan]), np.ones(2)) == np.inf


@pytest.mark.parametrize(
    ("blind", "state"), [(np.zeros(0), "empty"), (np.arange(3.0), "constant"), (np.full(3, np.nan), "NaN")]
)
def test_an_output_that_shows_nothing_is_not_called_verified(blind, state):
    outputs = [{"y": blind, "z": np.array([seed, 2.0])} for seed in range(2)]
    result = verified(outputs, outputs)
    assert result.summary == "verified but for y, error 0"
    assert result.verification["not_compared"] == ["y"]
    assert f'"y" is {state}' in result.warnings[0]
    if state == "NaN":
        with pytest.raises(BuildError, match="cannot be verified"):
            verified([blind] * 2, [blind] * 2)
    else:
        alone = verified([blind] * 2, [blind] * 2)
        assert (alone.summary, alone.facts) == ("runs, not compared", {"verified": "no"})


def test_anchors_are_rightly_constant():
    model = parsed(
        "(float[2] x) => (float[2] y, float[2] a) {y = Neg(x) a = Constant<value_floats=[1., 2.]>()}"
    )
    result = compare.verify(Session(model), seeded.of_model(model), "it", precision="fp32", model=model)
    assert (result.summary, result.warnings) == ("verified, error 0", [])


PICKS = parsed("""(float[1,40,4] b, float[1,1,40] s)
    => (float[?] boxes, float[?] scores, float[?] labels, float[?] count) {
    kept = NonMaxSuppression(b, s)  boxes = Gather(b, kept)  scores = Gather(s, kept)
    labels = Identity(kept)  count = Size(kept)
}""")


def detections(seed, count=20):
    random = RANDOM(seed)
    scores = np.linspace(0.9 - seed / 100, 0.3, 20)
    scores[4] = scores[3] - 1e-6
    rows = {"boxes": random.uniform(0, 640, (20, 4)), "scores": scores, "labels": random.randint(0, 80, 20)}
    return {name: value[None] for name, value in rows.items()} | {"count": np.array([float(count)])}


def reordered(outputs, rows, names=("boxes", "labels")):
    order = np.arange(20)
    order[list(rows)] = rows[::-1]
    return outputs | {name: outputs[name][:, order] for name in names}


def changed(outputs, name, index, value):
    copy = outputs[name].copy()
    copy[0, index] = value
    return outputs | {name: copy}


@pytest.mark.parametrize(
    ("count", "change", "passes"),
    [
        (20, lambda y: reordered(y, (3, 4)), True),
        (20, lambda y: reordered(y, (3, 4), ["boxes"]), False),
        (20, lambda y: reordered(y, (3, 9)), False),
        (20, lambda y: reordered(y, (3, 9), ["boxes", "labels", "scores"]), False),
        (20, lambda y: changed(y, "boxes", 19, 5), True),
        (20, lambda y: changed(y, "boxes", 18, 5), False),
        (20, lambda y: y | {"boxes": y["boxes"] + 1}, False),
        (6, lambda y: changed(y, "scores", np.s_[6:], np.nan), True),
        (6, lambda y: changed(y, "scores", np.s_[5:], 0), False),
        (6, lambda y: y | {"count": y["count"] + 1}, False),
        (1, lambda y: changed(y, "boxes", 0, 5), False),
    ],
)
def test_detections_are_a_set(count, change, passes):
    expected = [detections(seed, count) for seed in (0, 1)]
    actual = list(map(change, expected))
    if passes:
        assert verified(expected, actual, "fp32", model=PICKS).verification["error"] < 1e-5
    with pytest.raises(Mismatch):
        verified(expected, actual, "fp32", given=1e-4, model=None if passes else PICKS)


@pytest.mark.parametrize("score", [1 / 91, 1.0], ids=["untrained", "saturated"])
def test_where_all_scores_tie_the_boxes_are_not_called_compared(score):
    tied = {"scores": np.full((1, 20), score)}
    expected, actual = ([detections(seed) | tied for seed in seeds] for seeds in ((0, 1), (2, 3)))
    result = verified(expected, actual, "fp32", model=PICKS)
    assert result.summary == "runs, not compared"
    assert "tied scores" in result.warnings[0]


def check(graph, change, given=None, **options):
    model = parsed(graph)
    samples = seeded.of_model(model)
    results = iter([{"y": change(sample.outputs["y"])} for sample in samples])
    return compare.verify(
        lambda _: next(results), samples, "it", precision="fp32", given=given, model=model, **options
    )


def test_one_step_of_a_quantized_output_is_forgiven_and_its_zero_point_is_no_signal():
    graph = "(float[64] x) => (uint8[64] y) <float s = {0.1}, uint8 z = {128}> {y = QuantizeLinear(x, s, z)}"
    assert check(graph, lambda y: y + 1).summary == (
        "verified, error 0 (tolerance widened to 0.1: the model is quantized)"
    )
    with pytest.raises(Mismatch):
        check(graph, lambda y: y + 4)
    with pytest.raises(Mismatch):
        check(graph, lambda y: y + (y > 140) * np.uint8(2), requantizes=False)


def test_onnxruntimes_saturated_sigmoid_passes_for_an_exact_one():
    model = parsed("(float[64] x) => (float[64] y) {y = Sigmoid(x)}")
    x = np.linspace(-20, -16, 64, dtype=np.float32)
    exact = 1 / (1 + np.exp(-x))

    def against(y):
        return compare.verify(
            Session(model), [Sample({"x": x}, {"y": y})], "it", precision="fp32", model=model
        )

    assert against(exact).verification["error"] == 0
    with pytest.raises(Mismatch):
        against(exact * 10)


def test_only_a_model_that_magnifies_rounding_gets_more_room_and_its_line_says_so():
    graph = "(float[64] x) => (float[64] y) <float k = {%d}> {fast = Mul(x, k)  y = Sin(fast)}"
    result = check(graph % 10_000, lambda y: y + 1e-3)
    assert 1e-3 < result.verification["tolerance"] <= 1e-2
    assert "tolerance widened to" in result.summary
    for factor, error, given in ((1, 2e-4, None), (10_000, 1e-3, 5e-4), (1_000_000, 2e-2, None)):
        with pytest.raises(Mismatch):
            check(graph % factor, lambda y, error=error: y + error, given)


@pytest.mark.parametrize("dtype", ["float", "uint8"])
def test_a_result_that_is_nearer_to_float64_than_the_source_passes(dtype):
    model = parsed(f"""({dtype}[64] x) => (float[64] y) <float big = {{30000}}, float k = {{99}}> {{
        f = Cast<to=1>(x)  u = Div(f, k)  s = Sin(u)  t = Add(s, big)  y = Sub(t, big)
    }}""")
    samples = seeded.of_model(model)
    samples = (
        samples
        if dtype == "uint8"
        else [Sample(x, Session(model)(x)) for x in [{"x": samples[0].inputs["x"] * 99}]]
    )
    result = compare.verify(
        lambda x: {"y": np.sin(x["x"] / 99.0)}, samples, "it", precision="fp32", model=model
    )
    assert result.verification["error"] > compare.FP32


def test_suppression_may_leave_more_rows_only_among_ties():
    def lengths(scores):
        actual, expected = (
            {"scores": np.float32(scores[:count]), "labels": np.arange(count)} for count in (20, 24)
        )
        return [len(side["labels"]) for side in Detections(actual, actual).trimmed(actual, expected)]

    assert lengths(np.full(24, 0.25)) == [20, 20]
    assert lengths(np.linspace(0.9, 0.3, 24)) == [20, 24]
