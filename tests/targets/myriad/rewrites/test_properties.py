"""Rewrites with many parameters, on drawn ones. `legalized` compares each with onnxruntime."""

import math

from hypothesis import assume, given, settings
from hypothesis import strategies as st

quick = settings(max_examples=30, deadline=None, derandomize=True)
shapes = st.lists(st.integers(1, 5), min_size=1, max_size=5)


def listed(numbers):
    return ",".join(map(str, numbers))


def two(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


def graph(shape, body, constants="", dtype="float", inputs=""):
    return f"g ({dtype}[{listed(shape)}] x{inputs}) => ({dtype}[] y) <{constants}> {{ {body} }}"


def has(legal, op):
    return any(node.op_type == op for node in legal.model.graph.node)


@quick
@given(
    st.data(),
    st.lists(st.integers(3, 5), min_size=5, max_size=5),
    st.sampled_from(["constant", "reflect", "edge"]),
)
def test_pad_of_rank_5(legalized, data, shape, mode):
    pads = data.draw(st.lists(st.integers(-1 if mode == "constant" else 0, 2), min_size=10, max_size=10))
    text = graph(shape, f'y = Pad<mode="{mode}">(x, pads)', f"int64[10] pads = {{{listed(pads)}}}")
    model = legalized(text).model
    lengths = {tensor.name: tensor.dims for tensor in model.graph.initializer}
    assert all(lengths[node.input[1]] == [6] for node in model.graph.node if node.op_type == "Pad")


@quick
@given(two(7, 12), two(2, 3), two(1, 3), two(1, 2), two(0, 1), st.booleans(), st.sampled_from([None, 0, 1]))
def test_pooling(legalized, size, kernel, strides, dilations, pads, ceil, counts_padding):
    window = f"kernel_shape=[{listed(kernel)}], strides=[{listed(strides)}], pads=[{listed(pads * 2)}]"
    op, extra = "AveragePool", f"count_include_pad={counts_padding}"
    if counts_padding is None:
        op, extra = "MaxPool", f"dilations=[{listed(dilations)}]"
    legal = legalized(graph([1, 2, *size], f"y = {op}<{window}, ceil_mode={ceil:d}, {extra}>(x)"))
    assert has(legal, op) != (op == "MaxPool" and max(dilations) > 1)


@quick
@given(
    st.sampled_from(["Conv", "ConvTranspose"]), two(1, 3), two(1, 3), two(1, 2), two(0, 1), st.integers(1, 2)
)
def test_convolution_with_computed_weights(legalized, op, kernel, strides, dilations, pads, groups):
    window = (
        f"strides=[{listed(strides)}], dilations=[{listed(dilations)}], pads=[{listed(pads + pads[::-1])}]"
    )
    weights = f", float[4,{4 // groups},{listed(kernel)}] w"
    legal = legalized(graph([2, 4, 6, 7], f"y = {op}<{window}, group={groups}>(x, w)", inputs=weights))
    assert not has(legal, "Conv") and not has(legal, "ConvTranspose")


@quick
@given(
    two(2, 9),
    two(1, 12),
    st.sampled_from(["half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel"]),
)
def test_cubic_resize(legalized, old, new, coordinates):
    body = f'y = Resize<mode="cubic", coordinate_transformation_mode="{coordinates}">(x, , , sizes)'
    assert not has(
        legalized(graph([1, 2, *old], body, f"int64[4] sizes = {{1,2,{listed(new)}}}"), 13), "Resize"
    )


@quick
@given(st.data(), shapes)
def test_normalisation_over_any_axes(legalized, data, shape):
    axes = sorted(data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1)))
    assume(math.prod(shape[axis] for axis in axes) > 1)
    mean = f"ReduceMean<axes=[{listed(axes)}]>"
    body = f"""m = {mean}(x)  d = Sub(x, m)  q = Mul(d, d)  v = {mean}(q)
        e = Add(v, eps)  s = Sqrt(e)  y = Div(d, s)"""
    assert has(legalized(graph(shape, body, "float eps = {0.01}")), "Pow")


@quick
@given(st.data(), shapes, st.sampled_from(["none", "add", "mul", "min"]))
def test_scatter_with_constant_indices(legalized, data, shape, reduction):
    depth = data.draw(st.integers(1, len(shape)))
    place = st.tuples(*(st.integers(0, size - 1) for size in shape[:depth]))
    places = data.draw(st.lists(place, min_size=1, max_size=6, unique=reduction == "none"))
    indices = f"int64[{len(places)},{depth}] at = {{{listed(map(listed, places))}}}"
    updates = f", float[{listed([len(places), *shape[depth:]])}] u"
    text = graph(shape, f'y = ScatterND<reduction="{reduction}">(x, at, u)', indices, inputs=updates)
    assert not has(legalized(text, 18), "ScatterND")


@quick
@given(st.data(), shapes, st.booleans(), st.booleans(), st.sampled_from(["float", "int64"]))
def test_cumulative_sum(legalized, data, shape, exclusive, reverse, dtype):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    body = f"y = CumSum<exclusive={exclusive:d}, reverse={reverse:d}>(x, axis)"
    assert not has(legalized(graph(shape, body, f"int64 axis = {{{axis}}}", dtype)), "CumSum")


@quick
@given(st.permutations(range(6)), st.permutations(range(6)))
def test_transposes_in_a_row(legalized, first, second):
    body = f"t = Transpose<perm=[{listed(first)}]>(x)  y = Transpose<perm=[{listed(second)}]>(t)"
    nodes = legalized(graph([2, 1, 3, 2, 1, 3], body)).model.graph.node
    assert sum(node.op_type == "Transpose" for node in nodes) <= 1
