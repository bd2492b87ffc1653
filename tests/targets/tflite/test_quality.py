import numpy as np
import onnx
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.check.int8 import quality
from modelbuild.check.verify import conversion, seeded
from modelbuild.check.verify.compare import Mismatch
from modelbuild.check.verify.samples import Sample
from modelbuild.graph.run import Session


def measured(actual, expected):
    return quality.measure(lambda _: {"y": actual}, [Sample({}, {"y": expected})])


@pytest.mark.parametrize(("index", "name"), [(np.s_[:, 2], "y[:,2,:]"), (np.s_[..., 2], "y[:,:,2]")])
def test_the_worst_channel_is_found_in_either_layout(index, name):
    expected = np.ones((1, 40, 40))
    actual = expected.copy()
    actual[index] *= 1.1
    figures = measured(actual, expected).figures(15)
    assert (figures["worst_channel"], figures["worst_channel_snr_db"], figures["snr_db"]) == (name, 20, 36)


def test_one_logit_near_zero_is_a_warning_and_no_failure():
    result = measured(np.array([[5.0, 0.1]]), np.array([[5.0, 0.001]]))
    assert result.failure(15) is None
    assert [channel.name for channel in result.weak(15)] == ["y[:,1]"]


def test_nan_fails():
    assert "-150.0 dB" in measured(np.array([1, np.nan]), np.ones(2)).failure(15)


def test_labels_are_counted_and_not_subtracted():
    assert measured(np.array([1, 2, 3, 900]), np.array([1, 2, 3, 4])).failure(15) is None
    assert "50%" in measured(np.array([1, 2, 4, 5]), np.array([1, 2, 3, 4])).failure(15)


def test_an_output_of_another_size_is_explained():
    with pytest.raises(BuildError, match="extract"):
        measured(np.ones((3, 4)), np.ones((2, 4)))


def parsed(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> g {graph}')


def check(graph, change, asked=None):
    model = parsed(graph)
    samples = seeded.of_model(model)
    changed = {sample.inputs["x"].tobytes(): change(sample.outputs["y"]) for sample in samples}
    return conversion.check(
        lambda inputs: {"y": changed[inputs["x"].tobytes()]}, samples, model, 1e-3, "it", asked
    )


def test_one_step_of_a_quantized_output_is_forgiven_and_its_zero_point_is_no_signal():
    graph = "(float[64] x) => (uint8[64] y) <float s = {0.1}, uint8 z = {128}> {y = QuantizeLinear(x, s, z)}"
    assert check(graph, lambda y: y + 1)["error"] == 0
    with pytest.raises(Mismatch):
        check(graph, lambda y: y + 4)


def test_onnxruntimes_saturated_sigmoid_passes_for_an_exact_one():
    model = parsed("(float[64] x) => (float[64] y) {y = Sigmoid(x)}")
    x = np.linspace(-20, -16, 64, dtype=np.float32)
    exact = 1 / (1 + np.exp(-x))
    assert conversion.check(Session(model), [Sample({"x": x}, {"y": exact})], model, 1e-3, "it")["error"] == 0
    with pytest.raises(Mismatch):
        conversion.check(Session(model), [Sample({"x": x}, {"y": exact * 10})], model, 1e-3, "it")


def test_only_a_model_that_magnifies_rounding_gets_more_room():
    graph = "(float[64] x) => (float[64] y) <float k = {%d}> {fast = Mul(x, k)  y = Sin(fast)}"
    assert 2e-3 < check(graph % 10_000, lambda y: y + 2e-3)["tolerance"] <= 1e-2
    for factor, error, asked in ((1, 2e-3, None), (10_000, 2e-3, 1e-3), (1_000_000, 2e-2, None)):
        with pytest.raises(Mismatch):
            check(graph % factor, lambda y, error=error: y + error, asked)
