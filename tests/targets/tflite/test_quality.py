import numpy as np
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.check.int8 import quality
from modelbuild.check.verify.samples import Sample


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


def test_an_empty_cell_of_scores_is_not_lost_but_a_class_that_was_found_is():
    scores = np.full((1, 40, 40), 1e-3)
    scores[0, :3, :20] = 0.9
    rounded = np.round(scores * 256) / 256
    assert measured(rounded, scores).failure(0.1) is None
    rounded[0, 2] = 0
    assert "y[:,2,:] is lost" in measured(rounded, scores).failure(3)
