import numpy as np
import pytest

from modelbuild.api.step import Job
from modelbuild.check.int8 import ranges, sensitivity
from modelbuild.check.int8.layers import Layer, masking
from modelbuild.check.verify import samples


def chain(*ops, **fields):
    """Layers named by their numbers. `fields` gives a field's value by the layer's number."""
    return [
        Layer(str(n), op, (n,), (n + 1,), op == "Conv", **{key: of.get(n, 0) for key, of in fields.items()})
        for n, op in enumerate(ops)
    ]


def test_one_noisy_layer_of_hundreds_is_found_in_a_few_trials():
    trials = []

    def noise_of(only):
        trials.append(only)
        return sum(1000 if layer.name == "274" else 1 for layer in only)

    groups = sensitivity.ranked(layers := chain(*["Conv", "Relu"] * 200), noise_of)
    assert [layer.name for layer in groups[0]] == ["274", "275"]
    assert len(trials) <= sensitivity.MOST_TRIALS
    assert sum(map(len, groups)) == len(layers)


def test_of_equally_noisy_layers_the_smallest_goes_first():
    groups = sensitivity.ranked(chain("Conv", "Conv", "Conv", weights={0: 900, 1: 10, 2: 90}), len)
    assert [group[0].name for group in groups] == ["1", "2", "0"]


def test_only_a_low_value_that_reaches_a_softmax_is_a_mask():
    layers = chain("Pad", "MaxPool", "Conv", "Mul", "Add", "Softmax", "Mul", lowest={0: -3e38, 4: -3e38})
    assert [layer.op for layer in masking(layers)] == ["Add", "Softmax"]


def test_the_range_of_least_error_rounds_a_long_tail_better(tmp_path):
    values = np.random.default_rng(0).laplace(size=(8, 200_000)).astype(np.float32)
    values[0, :2] = np.inf, np.nan
    samples.save((samples.Sample({"x": row}) for row in values), tmp_path)
    job, finite = Job({}, {"calibration": tmp_path}, tmp_path, tmp_path), values[np.isfinite(values)]

    def error(low, high):
        step = (high - low) / 255
        return np.mean((np.rint(np.clip(finite, low, high) / step) * step - finite) ** 2)

    extremes, clipped = (ranges.measure(dict.items, job, way)["x"] for way in ("", ranges.LEAST_ERROR))
    assert extremes == pytest.approx((finite.min(), finite.max()))
    assert error(*clipped) < 0.7 * error(*extremes)
