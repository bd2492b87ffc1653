import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from modelbuild.check.verify import samples

TARGETS = ["onnx", *(pytest.param(name, marks=pytest.mark.slow) for name in ("openvino", "tflite"))]
CHAIN = """(float[1,3,8,8] x) => (float[1,8,8,8] y) {
    [first] c1 = Conv(x, a)  r1 = Relu(c1)
    [swells] swollen = Conv(r1, b)  r2 = Relu(swollen)
    [shrinks] shrunk = Conv(r2, c)  r3 = Relu(shrunk)
    [fourth] c4 = Conv(r3, d)  r4 = Relu(c4)
    [last] y = Conv(r4, e)
}"""


def weights(swelling):
    """The second layer's first channel is `swelling` times too large, and the third layer undoes that."""
    random, gain = np.random.default_rng(1), np.array([swelling, *[1] * 7]).reshape(8, 1, 1, 1)
    a, b, c, d, e = (random.normal(0, 0.5, (8, taken, 1, 1)) for taken in (3, 8, 8, 8, 8))
    return {"a": a, "b": np.abs(b) * gain, "c": c / gain.swapaxes(0, 1), "d": d, "e": e}


@pytest.mark.parametrize("target", TARGETS)
def test_only_the_sensitive_layers_stay_in_float(network, target):
    result = network(CHAIN, **weights(1000)).int8(target, min_snr=22).result
    kept = result.facts["sensitive_layers"]
    assert result.verification["snr_db"] >= 22
    assert 1 <= len(kept) <= 2
    assert all(name.startswith(("swells", "shrinks")) and name in result.notes[0] for name in kept)


@pytest.mark.parametrize("target", [*TARGETS[:2], pytest.param("io", marks=pytest.mark.slow)])
def test_a_wild_sample_does_not_set_the_ranges(network, target):
    net = network(CHAIN, **weights(1))
    usual = samples.load(net.root / "calibration")
    samples.save([*usual, samples.Sample({"x": usual[0].inputs["x"] * 500})], net.root / "calibration")
    built = net.tflite(precision="int8", io="int8", min_snr=20) if target == "io" else net.int8(target, 20)
    result = built.result
    assert " ranges " in result.notes[0]
    assert "sensitive_layers" not in result.facts


def test_onnxruntime_computes_the_sensitive_layers_in_float_as_it_loads_the_file(network):
    net = network(CHAIN, **weights(1000))
    built, sample = net.int8("onnx", min_snr=22), net.samples[0]
    (actual,) = onnxruntime.InferenceSession(built.folder / "model.onnx").run(None, sample.inputs)
    assert np.linalg.norm(actual - sample.outputs["y"]) < 0.1 * np.linalg.norm(sample.outputs["y"])


@pytest.mark.parametrize("target", TARGETS)
def test_an_attention_mask_stays_in_float(network, target):
    graph = """(float[1,12,8] x, bool[1,1,12] keep) => (float[1,12,8] y)
        <float one = {1}, float low = {-3.4028235e38}> {
        q = MatMul(x, a)  k = MatMul(x, b)  t = Transpose<perm=[0,2,1]>(k)  logits = MatMul(q, t)
        kept = Cast<to=1>(keep)  hidden = Sub(one, kept)  bias = Mul(hidden, low)  masked = Add(logits, bias)
        shares = Softmax(masked)  y = MatMul(shares, x)
    }"""
    random = np.random.default_rng(0)
    result = network(graph, **{name: random.normal(0, 0.3, (8, 8)) for name in "ab"}).int8(target).result
    assert result.verification["snr_db"] > 25
    assert not any("matmul)" in node.lower() for node in result.facts["float_nodes"])
    assert "sensitive_layers" not in result.facts


@pytest.mark.slow
def test_max_drop_is_a_goal_too(network, project):
    graph = CHAIN.replace("float[1,8,8,8] y", "float[1,8] logits").replace(
        "e)\n", "e)  logits = ReduceMean<axes=[2,3], keepdims=0>(y)"
    )
    (project.root / "recipes/photos").mkdir(parents=True)
    onnx.save(network(graph, **weights(1000)).model, project.root / "recipes/net.onnx")
    for number, color in enumerate(np.random.default_rng(0).integers(0, 256, (60, 3))):
        Image.new("RGB", (8, 8), tuple(color)).save(project.root / f"recipes/photos/{number}.png")
    project.write(
        "recipes/net.yaml",
        """
        source: {onnx: net.onnx}
        preprocess: {x: {feed: {color: RGB, dtype: uint8}, mean: 128, std: 64}}
        task: {kind: classification, classes: [a, b, c, d, e, f, g, h]}
        calibration: {samples: [photos]}
        evaluate: {data: photos, max_drop: 0.05}
        targets: {onnx: {precision: int8, min_snr: 0}}
        """,
    )
    project.build("net").ok()
    manifest = project.manifest("net")
    assert manifest["targets"]["onnx"]["accuracy"]["agreement"] >= 0.95
    assert "sensitive_layers" in str(manifest)
