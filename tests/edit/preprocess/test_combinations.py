"""Every combination of preprocessing, in the graph and in `plain`, against NumPy that is written here."""

import itertools
import math

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Job
from modelbuild.edit.preprocess import plain, step
from modelbuild.edit.preprocess.insert import insert
from modelbuild.edit.preprocess.options import Preprocess
from modelbuild.edit.preprocess.pipeline import pipelines
from modelbuild.graph import files, interface, tidy
from modelbuild.graph.run import Session

COLORS = ("BGR", "RGB", "GRAY")
LAYOUTS = ("NCHW", "NHWC")
BODIES = {
    "identity": "y = Identity(x)",
    "conv": "y = Conv(x, w, b)",
    "no bias": "y = Conv(x, w)",
    "padded": "y = Conv<pads = [1, 0, 1, 2]>(x, w, b)",
    "same": 'y = Conv<auto_pad = "SAME_UPPER">(x, w)',
    "two convs": "p = Conv(x, w, b) q = Conv<pads = [0, 1, 0, 0]>(x, w) y = Concat<axis = 3>(p, q)",
    "other reader": "p = Conv(x, w) m = ReduceMax<keepdims = 0>(x) y = Add(p, m)",
}
SENT = {"feed": {"color": "BGR", "dtype": "uint8"}, "model": {"color": "RGB"}}


def network(shape, body="identity", opset=13, kind="float", channels=3):
    header = f'<ir_version: 7, opset_import: ["" : {opset}]>'
    dims = ",".join(map(str, shape))
    model = onnx.parser.parse_model(f"{header} g ({kind}[{dims}] x) => (y) {{ {BODIES[body]} }}")
    random = np.random.RandomState(0)
    for name, size in (("w", (2, channels, 2, 2)), ("b", (2,))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.randn(*size).astype("f"), name))
    tidy.tidy(model)
    return onnx.shape_inference.infer_shapes(model)


def in_layout(pixels, layout):
    return pixels.transpose(0, 3, 1, 2) if layout == "NCHW" else pixels


def resampling(old, scaled, new):
    """A matrix from `old` pixels to `scaled`, bilinear with half-pixel centres, in the middle of `new`."""
    rows = np.zeros((new, old))
    for row in range(new):
        index = row - int((new - scaled) / 2)
        if 0 <= index < scaled:
            centre = (index + 0.5) * old / scaled - 0.5
            for near in (math.floor(centre), math.floor(centre) + 1):
                rows[row, min(max(near, 0), old - 1)] += 1 - abs(centre - near)
    return rows


def expected(pixels, section, size):
    """What a network for images of `size` must get for `pixels`, which are NHWC."""
    x, old = pixels.astype(np.float64), pixels.shape[1:3]
    scaled = size
    if pick := {"letterbox": min, "crop": max}.get(section.get("resize")):
        scale = pick(size[0] / old[0], size[1] / old[1])
        scaled = [max(1, round(side * scale)) for side in old]
    sent, wanted = section["feed"]["color"], section["model"]["color"]
    bars = np.resize(section.get("pad_color", 0), 3) * section["feed"].get("range", [0, 255])[1] / 255
    bars = {"RGB": bars, "BGR": bars[::-1], "GRAY": bars.mean()}[sent]
    x = np.einsum("ih,jw,nhwc->nijc", *map(resampling, old, scaled, size), x - bars) + bars
    rgb = {"RGB": x, "BGR": x[..., ::-1], "GRAY": np.concatenate([x] * 3, axis=3)}[sent]
    x = {"RGB": rgb, "BGR": rgb[..., ::-1], "GRAY": rgb @ [[0.299], [0.587], [0.114]]}[wanted]
    x = (x / section.get("divide", 1) - section.get("mean", 0)) / section.get("std", 1)
    return in_layout(x, section["model"].get("layout", "NCHW"))


def with_preprocessing(model, section):
    edited = onnx.ModelProto.FromString(model.SerializeToString())
    pipeline = pipelines({"x": section}, interface.inputs(model))["x"]
    insert(edited, pipeline)
    tidy.tidy(edited)
    onnx.checker.check_model(edited, full_check=True)
    return edited, pipeline


def per_channel(values, count):
    return st.sampled_from([values[:1], values[1:2], values[1 : 1 + count]])


@pytest.mark.parametrize(
    ("feed_color", "feed_layout", "color", "layout"), list(itertools.product(COLORS, LAYOUTS, repeat=2))
)
@settings(max_examples=25)
@given(data=st.data())
def test_every_combination_equals_numpy_at_the_borders_too(feed_color, feed_layout, color, layout, data):
    def one_of(*values):
        return data.draw(st.sampled_from(values))

    count = 1 if color == "GRAY" else 3
    size = sent_size = one_of((3, 3), (4, 7), (6, 2))  # in [1,3,3,3] no layout can be guessed
    feed = {"color": feed_color, "layout": feed_layout, "dtype": one_of("uint8", "float32", "float16")}
    section = {
        "feed": feed,
        "model": {"color": color, "layout": layout},
        "divide": one_of(1, 255),
        "mean": data.draw(per_channel([0, 0.5, -3, 104], count)),
        "std": data.draw(per_channel([1, 0.25, 2, -57], count)),
    }
    if resize := one_of(None, "stretch", "letterbox", "crop"):
        sent_size = data.draw(st.tuples(st.integers(1, 12), st.integers(1, 12)))
        feed["size"] = {"height": sent_size[0], "width": sent_size[1]}
        section["resize"] = resize
        if resize == "letterbox":
            section |= one_of({}, {"pad_color": 114}, {"pad_color": [200, 0, 40]})
            feed["range"] = [0, 255] if feed["dtype"] == "uint8" else one_of([0, 255], [0, 510])
    batch = one_of(1, "n")
    shape = [batch, count, *size] if layout == "NCHW" else [batch, *size, count]
    body = one_of(*BODIES) if layout == "NCHW" else "identity"
    model = network(shape, body, one_of(11, 13, 17), channels=count)
    pixels_shape = (1 if batch == 1 else 2, *sent_size, 1 if feed_color == "GRAY" else 3)
    pixels = np.random.RandomState(1).randint(0, 256, pixels_shape).astype(feed["dtype"])
    sent = np.ascontiguousarray(in_layout(pixels, feed_layout))

    edited, pipeline = with_preprocessing(model, section)
    (port,) = interface.inputs(edited)
    assert (port.name, port.dtype, port.shape) == ("x", feed["dtype"], [batch, *sent.shape[1:]])
    fed = expected(pixels, section, size)
    np.testing.assert_allclose(plain.apply(pipeline, sent), fed, rtol=1e-6, atol=1e-9)
    wanted = Session(model)({"x": fed.astype(np.float32)})["y"]
    np.testing.assert_allclose(Session(edited)({"x": sent})["y"], wanted, atol=2e-5 * np.abs(wanted).max())


@pytest.mark.parametrize(
    ("body", "ops"),
    [
        ("conv", ["Cast", "Conv"]),
        ("no bias", ["Cast", "Conv"]),
        ("padded", ["Cast", "Sub", "Conv"]),
        ("identity", ["Cast", "Gather", "Sub", "Mul", "Identity"]),
    ],
)
def test_what_folds_exactly_leaves_no_node(body, ops):
    section = SENT | {"divide": 255, "mean": [0.1, 0.2, 0.3], "std": [1, 2, 3]}
    edited, _ = with_preprocessing(network([1, 3, 4, 5], body), section)
    assert [node.op_type for node in edited.graph.node] == ops


def test_a_camera_frame_is_resized_within_the_default_tolerance():
    section = {**SENT, "feed": SENT["feed"] | {"size": {"height": 1080, "width": 1920}}}
    edited, pipeline = with_preprocessing(network([1, 3, 300, 300]), section)
    sent = np.random.RandomState(0).randint(0, 256, (1, 3, 1080, 1920), np.uint8)
    assert np.abs(Session(edited)({"x": sent})["y"] - plain.apply(pipeline, sent)).max() < 255 * 1e-4


def test_an_input_that_is_no_image_takes_one_mean():
    edited, pipeline = with_preprocessing(network([1, 3]), {"mean": 1, "std": 2})
    sent = np.float32([[1, 3, -1]])
    assert Session(edited)({"x": sent})["y"].tolist() == plain.apply(pipeline, sent).tolist() == [[0, 1, -1]]


@pytest.mark.parametrize(
    ("dtype", "kind", "sent", "wanted"),
    [("float32", "uint8", [-4, 1.6, 300], [0, 2, 255]), ("uint8", "int8", [0, 127, 200], [0, 127, 127])],
)
def test_a_network_that_takes_integers_gets_them_rounded_and_clipped(dtype, kind, sent, wanted):
    edited, pipeline = with_preprocessing(network([3], kind=kind), {"feed": {"dtype": dtype}})
    sent = np.array(sent, dtype)
    assert Session(edited)({"x": sent})["y"].tolist() == plain.apply(pipeline, sent).tolist() == wanted


def test_resizing_for_a_network_that_takes_bytes_warns_of_rounding(tmp_path):
    files.save(network([1, 3, 4, 4], kind="uint8"), tmp_path / "in")
    options = {"preprocess": {"x": {"feed": {"size": {"height": 7, "width": 9}}}}, "keep_opset": False}
    (warning,) = step.run(Job(options, {"model": tmp_path / "in"}, tmp_path / "out", tmp_path)).warnings
    assert "is rounded" in warning


def test_an_old_opset_is_raised_for_a_resize_unless_the_recipe_asked_for_it(tmp_path):
    files.save(network([1, 3, 4, 4], "conv", opset=9), tmp_path / "in")

    def run(keep_opset):
        options = {
            "preprocess": {"x": {"feed": {"size": {"height": 8, "width": 8}}}},
            "keep_opset": keep_opset,
        }
        return step.run(Job(options, {"model": tmp_path / "in"}, tmp_path / "out", tmp_path))

    assert "from 9 to 11" in run(False).notes[0]
    assert Session(tmp_path / "out")({"x": np.ones((1, 3, 8, 8), "f")})["y"].shape == (1, 2, 3, 3)
    with pytest.raises(BuildError, match="needs opset 11"):
        run(True)


@pytest.mark.parametrize(
    ("shape", "section", "words", "key"),
    [
        ([1, 8, 8, 3], {"model": {"color": "RGB"}}, "read as NCHW", ("model",)),
        ([1, 3, 8, 8], {"mean": [1, 2]}, "has 2 numbers", ("mean",)),
        ([1, 10], {"feed": {"color": "BGR"}}, "is not an image", ()),
        ([1, 3, "h", "w"], {"feed": {"size": {"height": 2, "width": 2}}}, "set_shapes", ("feed", "size")),
    ],
)
def test_a_section_that_does_not_fit_the_input_is_refused_at_its_key(shape, section, words, key):
    with pytest.raises(BuildError, match=words) as caught:
        pipelines({"x": section}, interface.inputs(network(shape)))
    assert caught.value.key == ("preprocess", "x", *key)


@pytest.mark.parametrize(
    ("section", "doubted"),
    [
        ({"divide": 255, "mean": [124, 116, 104]}, "mean"),
        ({"divide": 255, "mean": 0.5, "std": 58}, "std"),
        ({**SENT, "mean": 0.45, "std": 0.22}, "mean"),
        ({**SENT, "divide": 255, "mean": 0.45, "std": 0.22}, None),
        ({**SENT, "divide": 127.5, "mean": 1}, None),
        ({**SENT, "mean": 127, "std": 128}, None),
    ],
)
def test_numbers_in_the_wrong_units_are_doubted(section, doubted):
    doubt = Preprocess.model_validate(section).doubt()
    assert (doubt and doubt[0]) == doubted
