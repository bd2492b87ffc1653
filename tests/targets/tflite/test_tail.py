"""Graphs whose sizes depend on the data, for every number of rows from none to all."""

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

from modelbuild.graph import interface
from modelbuild.graph.lower import lower
from modelbuild.graph.run import Session
from modelbuild.targets.tflite import litert, rewrites
from modelbuild.targets.tflite.flatbuffer import Flatbuffer
from modelbuild.targets.tflite.tail.parts import Parts, Unwritten

CONSTANTS = """int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i3 = {3},
    int64[1] back = {-1},
    int64[1] end = {9223372036854775807}, int64[1] start = {-9223372036854775808}, int64 s0 = {0},
    int64 s1 = {1}, int64 s2 = {2}, int64 last = {-1}, int64[3] cube = {0,2,2}, int64[2] pairs = {-1,2},
    int64[1] all = {8}, float half = {0.5}, float one = {1}, int64[2] widths = {1,3}"""
CHOSEN = """rows = Compress<axis=0>(x, keep)  score = Gather<axis=1>(rows, last)  n = Shape(score)
    count = Squeeze(n, i0)  """
GRAPHS = [
    "at = NonZero(keep)  t = Transpose(at)  y = GatherND(x, t)",
    "a = Exp(rows)  b = Mul(a, half)  c = Max(b, rows, half)  d = Clip(c, , one)  y = Sigmoid(d)",
    "a = Greater(rows, half)  b = Not(a)  c = Or(a, b)  d = And(c, a)  e = Neg(rows)  y = Where(d, rows, e)",
    "a = Reshape(rows, cube)  b = Transpose<perm=[0,2,1]>(a)  c = Flatten(b)  y = Unsqueeze(c, i1)",
    "y = Reshape(rows, pairs)",
    "a = Slice(rows, i1, end, i1, i2)  y = Slice(a, i0, i3)",
    "y = Slice(rows, back, start, i0, back)",
    "a, b = Split<axis=1>(rows, widths)  c = Concat<axis=1>(b, a)  y = Concat<axis=0>(c, x)",
    "k = Min(n, i3)  v, at = TopK(score, k)  y = Gather(rows, at)",
    "y, at = TopK<largest=0>(score, n)",
    "left = Sub(all, n)  p = Concat<axis=0>(i0, i0, left, i0)  y = Pad(rows, p, half)",
    "a = ReduceSum(rows, i0)  b = ReduceMax<axes=[1]>(rows)  y = Add(a, b)",
    "r = Range(s0, count, s1)  q = Div(r, s2)  m = Mod(r, s2)  s = Add(q, m)  y = Cast<to=1>(s)",
    "a = ConstantOfShape<value=float[1] {2}>(n)  b = Expand(half, n)  c = Add(a, b)  y = Tile(c, i2)",
    "a = CumSum<exclusive=1>(rows, s0)  b = ArgMax<axis=1>(a)  y = Cast<to=1>(b)",
    "a = Neg(rows)  v, at = TopK(a, i2)  y = GatherElements<axis=1>(rows, at)",
    "at = NonZero(keep)  t = Transpose(at)  a = Neg(rows)  y = ScatterND(x, t, a)",
    "v, at = TopK(rows, i1)  y = GatherND<batch_dims=1>(rows, at)",
    """total = Size(rows)  none = Equal(total, s0)
    y = If(none) <then_branch = a () => (float[0] t) { t = Constant<value=float[0] {}>() },
        else_branch = b () => (float[?] e) { m = ReduceMax<keepdims=0>(rows)  e = Sub(score, m) }>""",
]


def parsed(text):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> g {text}')
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def written(model):
    """With no head, so that onnx2tf is not needed."""
    parts = Parts.of(lower(model, lacks=rewrites.LACKS, rewrites=rewrites.REWRITES).model)
    tensors = [
        schema.TensorT(port.shape, getattr(schema.TensorType, port.dtype.upper()), name=port.name.encode())
        for port in interface.inputs(model)
    ]
    graph = schema.SubGraphT(tensors, list(range(len(tensors))), [0], operators=[])
    builder = flatbuffers.Builder()
    builder.Finish(schema.ModelT(3, [], [graph], buffers=[schema.BufferT()]).Pack(builder), b"TFL3")
    file = Flatbuffer(bytes(builder.Output()))
    file.model.operatorCodes = []
    parts.complete(file)
    return litert.Interpreter(file.content())


@pytest.mark.parametrize("graph", GRAPHS)
def test_any_number_of_rows_gives_what_onnxruntime_gives(graph):
    model = parsed(f"(float[8,4] x, bool[8] keep) => (float y) <{CONSTANTS}> {{ {CHOSEN} {graph} }}")
    expected, actual, random = Session(model), written(model), np.random.default_rng(0)
    for count in (3, 0, 8, 1, 0, 5):
        inputs = {"x": random.random((8, 4), np.float32), "keep": random.permutation(8) < count}
        np.testing.assert_allclose(actual(inputs)["y"], expected(inputs)["y"], 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize(("most", "overlap"), [(2**63 - 1, 0.5), (3, 0.25), (9, 0), (9, 1)])
def test_suppression_keeps_the_same_boxes_where_scores_and_overlaps_tie(most, overlap):
    model = parsed(
        f"""(float[2,30,4] boxes, float[2,3,30] scores, float[1] least) => (int64 y)
        <int64[1] most = {{{most}}}, float[1] overlap = {{{overlap}}}>
        {{ y = NonMaxSuppression(boxes, scores, most, overlap, least) }}"""
    )
    expected, actual, random = Session(model), written(model), np.random.default_rng(0)
    for least in (2, 9, -1, 3):
        drawn = {"boxes": random.integers(0, 4, (2, 30, 4)), "scores": random.integers(0, 5, (2, 3, 30))}
        inputs = {name: np.float32(value) for name, value in (drawn | {"least": [least]}).items()}
        np.testing.assert_array_equal(actual(inputs)["y"], expected(inputs)["y"], strict=True)


def test_a_form_without_a_rule_is_named():
    text = f"(float[8,4] x, bool[8] keep) => (float y) <{CONSTANTS}>"
    with pytest.raises(Unwritten, match=r"the node best \(TopK\) follows a size.*last axis"):
        written(parsed(f"{text} {{ {CHOSEN} [best] y, at = TopK<axis=0>(rows, n) }}"))


@pytest.mark.slow
def test_a_torchvision_detector_finds_the_same_for_each_count(network, shared):
    net = network(onnx.load(shared / "cases/reports/torchvision_ssd/tiny_ssd.onnx"))
    actual, counts = litert.Interpreter(net.tflite().folder / "model.tflite"), set()
    noise = np.random.default_rng(0).normal(size=(40, 1, 3, 32, 32))
    for image in np.float32(0.45 + noise * np.linspace(0, 0.4, 40).reshape(-1, 1, 1, 1, 1)):
        expected, found = net.expected({"images": image}), actual({"images": image})
        counts.add(len(expected["output_0"]))
        for name, value in expected.items():
            np.testing.assert_allclose(found[name], value, 0, 1e-4, strict=True)
    assert {0, 10} < counts
