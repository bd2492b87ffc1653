import pytest

from modelbuild.check.int8.layers import Layer, decoding


def chain(*layers):
    """Each is an operator, or a convolution's number of weights."""
    return [
        Layer(str(at), "Conv", (at,), (at + 1,), True, each)
        if isinstance(each, int)
        else Layer(str(at), each, (at,), (at + 1,), False)
        for at, each in enumerate(layers)
    ]


@pytest.mark.parametrize(
    ("layers", "in_float"),
    [
        ((999, "Reshape", "Softmax", 16, "Add"), ["2", "3", "4"]),
        ((999, "Softmax"), []),
        ((999, "Softmax", 16, 999, "Sigmoid"), []),
        ((16, "Softmax", 16), []),
    ],
)
def test_only_a_softmax_that_is_decoded_into_positions_stays_in_float(layers, in_float):
    assert [layer.name for layer in decoding(chain(*layers))] == in_float
