import numpy as np
import pytest

from modelbuild.api.port import Port
from modelbuild.check.int8 import held_back
from modelbuild.check.verify import samples, seeded
from modelbuild.check.verify.samples import Sample
from modelbuild.graph.run import RunError


def shapes(shape, sizes=None, runs=lambda shape: True):
    def run(inputs):
        if not runs(inputs["x"].shape):
            raise RunError("no")
        return {}

    return [sample.inputs["x"].shape for sample in seeded.record(run, [Port("x", "float32", shape)], sizes)]


def test_each_dynamic_dimension_is_tried_far_apart_whatever_size_is_given():
    assert shapes([1, "length", 8], {"length": 16}) == [(1, size, 8) for size in (16, 16, 1024, 8)]
    assert {(1, 3, 1024, 64), (1, 3, 64, 1024), (1, 3, 32, 32), (4, 3, 64, 64)} < set(
        shapes(["n", 3, "h", "w"])
    )


def test_dimensions_grow_together_if_they_must_and_no_further_than_the_model_goes():
    assert (1, 3, 256, 256) in shapes([1, 3, None, None], runs=lambda shape: shape[2] == shape[3])
    assert (1, 512) in shapes([1, "tokens"], runs=lambda shape: shape[1] <= 512)


def test_inputs_are_sought_on_which_a_dead_output_varies():
    def run(inputs):
        return {"y": np.maximum(inputs["x"] - 10, 0)}

    ports = [Port("x", "float32", [16])]
    usual = seeded.record(run, ports)
    (found,) = seeded.revealing(run, ports, usual, {})
    assert found.outputs["y"].any()
    assert seeded.revealing(run, ports, usual, {"x": (0, 1)}) == []


@pytest.mark.parametrize(
    ("offered", "reference", "calibrating", "grading"),
    [
        (range(8), range(8), [0, 1, 3, 4, 5, 7], [2, 6]),
        (range(2), range(2), [0], [1]),
        (range(3), [2, 3], [0, 1, 2], [3]),
        ([0, 0, 1, 1], [0, 0, 1, 1], [0, 0], [1, 1]),
        ([0], [0], [0], [0]),
    ],
)
def test_int8_is_graded_on_samples_that_it_did_not_calibrate_on(
    tmp_path, offered, reference, calibrating, grading
):
    def saved(name, each):
        (tmp_path / name).mkdir()
        samples.save(each, tmp_path / name)
        return tmp_path / name

    def numbers(each):
        return [int(sample.inputs["x"]) for sample in each]

    a, b = (
        saved(name, (Sample({"x": np.array(n)}) for n in ns))
        for name, ns in zip("ab", (offered, reference), strict=True)
    )
    calibration = saved("calibration", held_back.calibrating(a, b))
    assert numbers(samples.stream(calibration)) == calibrating
    assert numbers(held_back.Grading(b, calibration)) == grading
    assert held_back.Grading(b, calibration).is_fair == (calibrating != grading)
