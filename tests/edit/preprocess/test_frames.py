"""16-bit depth and NV12, in the graph, in `plain` and from sample files."""

import numpy as np
import onnx
import openvino
import pytest
from PIL import Image

from modelbuild.api.errors import BuildError
from modelbuild.check.models import open_model
from modelbuild.edit.preprocess import inputs, plain
from modelbuild.edit.preprocess.insert import insert
from modelbuild.edit.preprocess.pipeline import pipelines
from modelbuild.graph import interface, tidy
from modelbuild.graph.run import Session

RANDOM = np.random.RandomState(0)
DEPTH = np.uint16([[0, 255, 256, 1000, 40000, 65535]] * 4)


def text(channels, size="4,6"):
    ports = f"(float[1,{channels},{size}] x) => (float[1,{channels},{size}] y)"
    return f'<ir_version: 7, opset_import: ["" : 11]> g {ports} {{ y = Neg(x) }}'


def prepared(section, channels, size="4,6"):
    """The pipeline, and a function that gives what the network gets, by the graph and by `plain` alike."""
    model = onnx.parser.parse_model(text(channels, size))
    (pipeline,) = pipelines({"x": section}, interface.inputs(model)).values()
    insert(model, pipeline)
    tidy.tidy(model)

    def run(sent):
        result = -Session(model)({"x": sent})["y"]
        np.testing.assert_allclose(result, plain.apply(pipeline, sent), rtol=1e-5, atol=1e-3)
        return result

    return pipeline, run


@pytest.mark.parametrize(("layout", "shape"), [("NCHW", (1, 1, 6, 6)), ("NHWC", (1, 6, 6, 1))])
def test_nv12_is_read_as_openvino_reads_it(layout, shape):
    _, run = prepared(
        {"feed": {"color": "NV12", "layout": layout}, "model": {"color": "BGR", "layout": "NCHW"}}, 3
    )
    frame = RANDOM.randint(16, 256, shape).astype(np.uint8)
    x = openvino.opset13.parameter([1, 6, 6, 1], np.float32)
    convert = openvino.compile_model(openvino.Model([openvino.opset13.nv12_to_bgr(x)], [x]), "CPU")
    expected = convert(frame.reshape(1, 6, 6, 1).astype("f"))[0].transpose(0, 3, 1, 2)
    np.testing.assert_allclose(run(frame), expected, atol=0.51)


def test_an_image_comes_through_nv12_and_a_letterbox(tmp_path):
    feed = {"color": "NV12", "size": {"height": 4, "width": 12}}
    pipeline, run = prepared(
        {"feed": feed, "model": {"color": "RGB"}, "resize": "letterbox", "pad_color": 9}, 3
    )
    Image.new("RGB", (20, 10), (200, 90, 30)).save(tmp_path / "a.png")
    result = run(inputs.read(tmp_path / "a.png", [pipeline.model.port], {"x": pipeline})["x"])
    np.testing.assert_allclose(result[0, :, :2, 0].T, [[9, 9, 9], [200, 90, 30]], atol=1.5)


@pytest.mark.parametrize("feed", [{"color": "GRAY", "dtype": "uint16"}, {"color": "RAW16"}])
@pytest.mark.parametrize("file", ["a.png", "a.npy"])
def test_depth_keeps_its_16_bits(tmp_path, feed, file):
    pipeline, run = prepared({"feed": feed, "divide": 1000, "mean": 2}, 1)
    Image.fromarray(DEPTH).save(tmp_path / "a.png")
    np.save(tmp_path / "a.npy", DEPTH[None])
    sent = inputs.read(tmp_path / file, [pipeline.model.port], {"x": pipeline})["x"]
    assert sent.tobytes() == DEPTH.astype("<u2").tobytes()
    np.testing.assert_allclose(run(sent)[0, 0], DEPTH / 1000 - 2, atol=1e-5)


@pytest.mark.parametrize(("size", "words"), [("3,6", "even sides"), ("h,w", "set_shapes")])
def test_a_size_that_nv12_cannot_have(size, words):
    with pytest.raises(BuildError, match=words):
        prepared({"feed": {"color": "NV12"}, "model": {"color": "RGB"}}, 3, size)


@pytest.mark.slow
def test_a_blob_takes_depth_as_two_bytes_a_pixel(project):
    project.onnx("recipes/net.onnx", text(1))
    project.write(
        "recipes/net.yaml",
        """
        source: {onnx: net.onnx}
        preprocess: {x: {feed: {color: GRAY, dtype: uint16}, divide: 1000}}
        targets: {onnx: , myriad: }
        """,
    )
    project.build().ok()
    for file, sent in (("net.onnx", DEPTH), ("net.blob", DEPTH.view(np.uint8))):
        result = open_model(project.artifact("net", file)).run({"x": sent[None, None]})["y"]
        np.testing.assert_allclose(result[0, 0], DEPTH / -1000, rtol=3e-3)
