"""Single rules, where ONNX's own tests do not reach: dynamic sizes, old opsets and odd corners."""

import numpy as np
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.graph.opsets.convert import to_opset

CONSTANTS = """float[4] c = {1, 2, 0.5, 3}, float[2] two = {2, -1}, int64[1] one = {1}, int64[1] back = {-1},
    int64[1] far = {-99}, int64[2] hw = {2, 3}, int64[4] pads = {1, 7, 2, 0}, int64 k = {1},
    float lo = {-0.5}, float[4] mixed = {1, 1, 0.6, 1.7}, float[4] larger = {1, 1, 1.5, 2}, int32 three = {3},
    int8[4] zero = {0, 3, -2, 1}"""

# The opset, the targets, and a graph from x [N,4,H,W] to y.
DYNAMIC = [
    (13, [11, 7], "y = LogSoftmax<axis=1>(x)"),
    (11, [13, 7], "y = Softmax(x)"),
    (9, [13], "y = Hardmax<axis=2>(x)"),
    (17, [11], "t = Transpose<perm=[0,2,3,1]>(x) y = LayerNormalization(t, c, c)"),
    (23, [17, 11], "t = Transpose<perm=[0,2,3,1]>(x) y = RMSNormalization<axis=3>(t, c)"),
    (21, [18, 11], "y = GroupNormalization<num_groups=2>(x, c, c)"),
    (18, [21, 11], "y = GroupNormalization<num_groups=2>(x, two, two)"),
    (18, [13, 11], "a, y = Split<axis=2, num_outputs=2>(x)"),
    (13, [18, 11], "s = Shape(x) h = Gather(s, hw) a, b = Split(h) t = Sub(b, one) "
     "sizes = Concat<axis=0>(t, one) y, z = Split<axis=3>(x, sizes)"),
    (15, [11], "y = Shape<start=-3, end=3>(x)"),
    (19, [18, 11], 'y = Pad<mode="wrap">(x, pads, , hw)'),
    (18, [11, 7], "y = Pad(x, pads, lo, hw)"),
    (7, [11, 21], "y = Pad<pads=[0,0,1,2,0,0,0,1], value=2.0>(x)"),
    (14, [11], "y = Trilu<upper=0>(x, k)"),
    (12, [11], "y = ArgMax<axis=2, select_last_index=1>(x)"),
    (12, [11, 9], "t = Neg(x) s = Sqrt(x) a = GreaterOrEqual(s, t) b = LessOrEqual(s, s) y = Xor(a, b)"),
    (14, [11], "t = Cast<to=6>(x) r = Relu(t) p = Pow(r, three) y = Clip(p, , three)"),
    (13, [11], "y = Pow(x, three)"),
    (13, [11], "t = Cast<to=11>(x) low = Cast<to=11>(lo) y = Clip(t, low)"),
    (13, [11], "q = QuantizeLinear(x, c, zero) y = DequantizeLinear(q, c, zero)"),
    (23, [11], "y = Attention<is_causal=1>(x, x, x)"),
    (7, [9, 10, 11, 19], "y = Upsample<scales=[1.0,1.0,1.5,2.0]>(x)"),
    (9, [7, 13], 'y = Upsample<mode="linear">(x, larger)'),
    (10, [11, 18], "y = Resize(x, mixed)"),
    (10, [13], "z = ReduceMax<keepdims=0>(x) n = Sub(z, z) s = Add(mixed, n) y = Resize(x, s)"),
    (13, [9], 'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , larger)'),
    (18, [11], 'y = Resize<mode="linear", axes=[3,2]>(x, , , hw)'),
    (11, [13], 'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">'
     "(x, mixed, mixed)"),
    (7, [11, 13], "y = Clip<max=0.5>(x)"),
    (7, [13, 22], "y, mask = Dropout<ratio=0.3>(x)"),
    (7, [13], "t = Slice<starts=[1], ends=[99], axes=[2]>(x) y, i = TopK<k=2>(t)"),
    (11, [9], "y = Slice(x, back, far, one, back)"),
    (9, [11], "i = ArgMax<axis=1>(x) u = ReduceMin<axes=[1]>(x) y = Scatter<axis=1>(x, i, u)"),
    (11, [9], "j = ArgMax<axis=1>(x) i = Sub(j, one) u = ReduceMin<axes=[1]>(x) "
     "y = ScatterElements<axis=1>(x, i, u)"),
    (8, [7], "y = Mean(x, lo, x)"),
    (7, [15], "y = BatchNormalization<spatial=1>(x, c, c, c, c)"),
]  # fmt: skip


@pytest.mark.parametrize(("opset", "targets", "body"), DYNAMIC, ids=[body[:48] for _, _, body in DYNAMIC])
def test_results_are_kept_with_dynamic_sizes(parse, converted, opset, targets, body):
    model = parse(opset, f"g (float[N,4,H,W] x) => (y) <{CONSTANTS}> {{ {body} }}")
    for target in targets:
        converted(model, target, N=2, H=5, W=6)


def test_layer_norm_has_the_form_that_compilers_fuse(parse, converted):
    text = f"g (float[2,4] x) => (float[2,4] y) <{CONSTANTS}> {{ y = LayerNormalization(x, c, c) }}"
    found = [node.op_type for node in converted(parse(17, text), 11).graph.node]
    assert found == ["ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul", "Add"]


def test_float16_norms_take_their_squares_in_float32(parse, converted):
    model = parse(17, "g (float16[1,4] x, float16[4] s) => (float16[1,4] y) { y = LayerNormalization(x, s) }")
    converted(model, 11, {"x": np.float16([[900, -700, 300, 0]])}, tolerance=2e-3)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_softmax_needs_no_rank(parse, converted, op):
    text = f"""g (float[2,1,3,4] x) => (float[2,3,4] y) {{
        h = com.microsoft.Gelu(x) s = Squeeze(h) y = {op}<axis=1>(s) }}"""
    converted(parse(13, text), 11)
    converted(parse(11, text), 13)


def test_trilu_drops_infinities(parse, converted):
    model = parse(14, "g (float[3,3] x) => (float[3,3] y) { y = Trilu(x) }")
    converted(model, 11, {"x": np.full((3, 3), -np.inf, np.float32)})


@pytest.mark.parametrize("threshold", [0, 99])
def test_reshape_keeps_an_empty_selection_empty(parse, converted, threshold):
    text = f"""g (float[6] x) => (float[1,M] y)
        <float t = {{{threshold}}}, int64[1] one = {{1}}, int64[2] to = {{-1, 1}}> {{
        wanted = Greater(x, t) kept = Compress(x, wanted) column = Reshape(kept, to)
        count = Shape(kept) shape = Concat<axis=0>(one, count) y = Reshape<allowzero=1>(column, shape) }}"""
    converted(parse(14, text), 11)


def test_a_dynamic_batch_adds_nothing_to_a_reshape(parse, converted):
    text = """g (float[N,2,3] x) => (float[N,6] y) <int64[1] six = {6}> {
        n = Shape<end=1>(x) shape = Concat<axis=0>(n, six) y = Reshape<allowzero=1>(x, shape) }"""
    found = [node.op_type for node in converted(parse(18, text), 11, N=3).graph.node]
    assert found == ["Shape", "Slice", "Concat", "Reshape"]


def test_antialiasing_works_beside_a_dynamic_batch(parse, converted):
    text = """g (float[N,2,9,8] x) => (float[N,2,4,3] y) <int64[2] hw = {4, 3}> {
        nc = Shape<end=2>(x) sizes = Concat<axis=0>(nc, hw)
        y = Resize<mode="cubic", antialias=1>(x, , , sizes) }"""
    converted(parse(18, text), 11, N=3)


def test_a_tie_between_pixels_survives_float32(parse, converted):
    text = """g (float[1,7] x) => (float[1,4] y) <int64[2] s = {1, 4}> {
        y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="round_prefer_ceil">(x,,,s) }"""
    converted(parse(13, text), 9)


def test_antialiasing_a_dynamic_size_is_refused(parse):
    text = (
        'g (float[1,H] x) => (y) <float[2] s = {1, 0.5}> { y = Resize<mode="linear", antialias=1>(x, , s) }'
    )
    with pytest.raises(BuildError, match="axis 1 is not fixed"):
        to_opset(parse(18, text), 11)


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatters_reduce_over_repeated_indices(parse, converted, reduction):
    text = f"""g (float[4,2] x, float[4,2] u) => (float[4,2] y, float[4,2] z)
        <int64[4,1] rows = {{0, -1, 0, 3}}, int64[4,2] each = {{0, 1, 0, 1, -4, 2, 3, 1}}> {{
        y = ScatterND<reduction="{reduction}">(x, rows, u)
        z = ScatterElements<reduction="{reduction}">(x, each, u) }}"""
    converted(parse(18, text), 11)
