import numpy as np
import pytest

LAYERS = {"w1": "conv1", "b2": "conv2", "w3": "conv3", "w4": "logits"}
TENSORS = ["conv1", "relu1", "conv2", "relu2", "conv3", "sum", "pool", "flat", "logits", "scores"]


def pairs(result):
    return [(pair["a"], pair["b"]) for pair in result["pairs"]]


def test_a_renamed_model_pairs_every_layer_and_every_weight(network, diff):
    result = diff(network("a.onnx"), network("b.onnx", prefix="x/"))
    assert pairs(result) == [(name, f"x/{name}") for name in TENSORS]
    assert [pair["kind"] for pair in result["weights"]] == ["weight", "bias"] * 4
    assert result["first_divergence"] is None


def test_names_that_mislead_are_ignored(network, diff):
    swapped = network("b.onnx", edits={"relu1": "other", "relu2": "relu1", "other": "relu2"})
    assert {("relu1", "relu2"), ("relu2", "relu1")} <= set(pairs(diff(network("a.onnx"), swapped)))


@pytest.mark.parametrize("size", [0.01, 0.1, 3])
@pytest.mark.parametrize("weights", LAYERS)
def test_the_layer_whose_weights_changed_diverges_first(network, diff, weights, size):
    result = diff(network("a.onnx"), network("b.onnx", noise={weights: size}, prefix="x/"))
    assert result["first_divergence"] == f"x/{LAYERS[weights]}"
    assert result["divergence"]["a"] == LAYERS[weights]


def test_of_two_changes_the_earlier_is_named_though_it_is_smaller(network, diff):
    changed = network("b.onnx", noise={"w2": 0.01, "w3": 3})
    assert diff(network("a.onnx"), changed)["first_divergence"] == "conv2"


@pytest.mark.parametrize(
    ("old", "new", "first"),
    [
        ("Relu(conv2)", "LeakyRelu(conv2)", "relu2"),
        ("Relu(conv2)", "Identity(conv2)", "conv3"),
        ("MaxPool", "AveragePool", "pool"),
        ("Softmax(logits)", "Softmax <axis = 0> (logits)", "scores"),
        ("Softmax(logits)", "Identity(logits)", "scores"),
        ("Relu(conv1)", "Sqrt(conv1)", "relu1"),
    ],
)
def test_a_changed_operator_diverges(network, diff, old, new, first):
    assert diff(network("a.onnx"), network("b.onnx", edits={old: new}))["first_divergence"] == first


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_unrelated_models_pair_nothing(network, diff, seed):
    result = diff(network("a.onnx"), network("b.onnx", seed=seed))
    assert (result["pairs"], result["weights"], result["first_divergence"]) == ([], [], "conv1")


def test_outputs_that_are_merely_flat_are_no_pair(network, diff):
    flat = {
        "scores = Softmax(logits)": "k = Constant <value_float = 1e-3> ()"
        " z = Mul(logits, k) scores = Softmax(z)"
    }
    assert diff(network("a.onnx", edits=flat), network("b.onnx", seed=1, edits=flat))["pairs"] == []


SPLIT = {
    "conv2 = Conv <pads = [1,1,1,1]> (relu1, w2, b2)": """
        pads = Constant <value_ints = [0,0,1,1,0,0,1,1]> ()
        axes = Constant <value_ints = [1,2]> ()
        padded = Pad(relu1, pads)
        product = Conv(padded, w2)
        bias = Unsqueeze(b2, axes)
        conv2 = Add(product, bias)"""
}


def test_a_layer_in_several_operators_is_no_divergence_either_way(network, diff):
    fused, split = network("a.onnx"), network("b.onnx", edits=SPLIT)
    result = diff(fused, split)
    assert (result["first_divergence"], result["unpaired"]) == (None, ["padded", "product"])
    assert [pair["b_ops"] for pair in result["pairs"] if pair["a"] == "conv2"] == [["Pad", "Conv", "Add"]]
    assert diff(split, fused)["first_divergence"] is None


def test_padding_is_not_blamed_for_the_layer_after_it(network, diff):
    changed = network("b.onnx", edits=SPLIT, noise={"w2": 3})
    assert diff(network("a.onnx"), changed)["first_divergence"] == "product"


def test_two_ways_to_one_result_do_not_diverge(graph, diff):
    start = "(float[64] x) => (float[64] y) <float p = {1.1}, float q = {1.2}>"
    a = graph("a.onnx", start + "{ t = Mul(x, p) u = Mul(t, q) y = Tanh(u) }")
    b = graph("b.onnx", start + "{ t = Mul(x, q) u = Mul(t, p) y = Tanh(u) }")
    assert diff(a, b)["first_divergence"] is None


def test_a_change_that_fades_before_the_output_still_diverges(graph, diff):
    halvings = " ".join(
        f"h{index} = Mul(t{index}, half) t{index + 1} = Add(h{index}, x)" for index in range(16)
    )
    text = "(float[64] x) => (float[64] t16) <float half = {0.5}> { t0 = %s(x) " + halvings + "}"
    result = diff(graph("a.onnx", text % "Sin"), graph("b.onnx", text % "Tanh"))
    assert result["pairs"][-1]["agrees"]
    assert result["first_divergence"] == "t0"


def test_a_single_score_is_paired_by_its_place(graph, diff):
    text = "(float[64] x) => (float[1] y) { t = Tanh(x) m = %s(t) y = Sigmoid(m) }"
    a = graph("a.onnx", text % "ReduceMean")
    assert pairs(diff(a, a)) == [("t", "t"), ("m", "m"), ("y", "y")]
    assert diff(a, graph("b.onnx", text % "ReduceMax"))["first_divergence"] == "m"


def test_infinity_and_nan_on_both_sides_agree(graph, diff, tmp_path):
    a = graph("a.onnx", "(float[64] x) => (float[64] y) { t = Log(x) y = Neg(t) }")
    np.save(tmp_path / "x.npy", np.arange(-8, 56, dtype=np.float32))
    result = diff(a, a, "--input", tmp_path / "x.npy")
    assert (pairs(result), result["first_divergence"]) == ([("t", "t"), ("y", "y")], None)


def test_a_float16_overflow_is_named(graph, run_diff):
    text = """(float[64] x) => (float[64] y) <float k = {1000}> {
        big = Mul(x, k) cast = Cast <to = %d> (big) square = Mul(cast, cast) y = Cast <to = 1> (square) }"""
    output = run_diff(graph("a.onnx", text % 1), graph("b.onnx", text % 10)).output
    assert 'diverges is "square" (Mul): only one of it and "square" holds NaN or infinity' in output
