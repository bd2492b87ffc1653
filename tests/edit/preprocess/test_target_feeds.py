import numpy as np
import pytest

from modelbuild.api.feed import Feed
from modelbuild.api.port import Port
from modelbuild.edit.preprocess import inputs, plain
from modelbuild.edit.preprocess.options import Preprocess
from modelbuild.edit.preprocess.pipeline import pipelines
from modelbuild.recipe.feeds import with_feed

BYTES = {"feed": {"color": "BGR", "dtype": "uint8"}, "divide": 255}
UNIT = {"feed": {"color": "RGB", "layout": "NHWC", "range": [0, 1]}}


@pytest.mark.parametrize(("section", "white"), [(BYTES, 255), (UNIT, 1)])
@pytest.mark.parametrize(
    "feed",
    [
        {"color": "RGB", "layout": "NHWC", "dtype": "uint8"},
        {"color": "BGR", "layout": "NCHW", "range": [-1, 1]},
        {"size": {"height": 8, "width": 12}, "dtype": "float32"},
        {"color": "NV12", "dtype": "uint8"},
    ],
)
def test_the_network_gets_the_same_from_a_targets_own_feed(section, white, feed):
    own = Preprocess(**section, model={"color": "RGB", "layout": "NCHW"}, mean=[0.5, 0.4, 0.3], std=0.25)
    old, new = (
        pipelines({"x": each.plain()}, [Port("x", "float32", [1, 3, 4, 6])])["x"]
        for each in (own, with_feed({"x": own}, Feed(**feed), ())["x"])
    )
    # Smooth, so that resizing it up and down changes little.
    planar = (np.arange(24).reshape(4, 6) + np.reshape([10, 100, 200], (1, 3, 1, 1))) * white / 255
    sent = np.asarray(planar if white == 255 else planar.transpose(0, 2, 3, 1), old.feed.port.dtype)
    converted = inputs.resent(sent, old, new)
    assert (converted.dtype.name, list(converted.shape)) == (new.sent.dtype, new.sent.shape)
    np.testing.assert_allclose(
        plain.apply(new, converted), plain.apply(old, sent), atol=1e-5 if "layout" in feed else 0.04
    )


@pytest.mark.slow
def test_arrays_for_the_recipes_feed_verify_a_target_with_another(project):
    graph = "g (float[1,3,4,6] x) => (float[1,3,4,6] y) {y = Relu(x)}"
    project.write("recipes/net.onnxtxt", f'<ir_version: 8, opset_import: ["": 13]> {graph}')
    np.save(project.root / "recipes/a.npy", np.arange(72, dtype=np.uint8).reshape(3, 4, 6))
    project.write(
        "recipes/net.yaml",
        """
        source: {onnx_text: net.onnxtxt}
        preprocess: {x: {feed: {color: BGR, dtype: uint8}, divide: 255}}
        verify: {samples: [a.npy]}
        targets: {onnx: {feed: {color: RGB, layout: NHWC, range: [0, 1]}}}
        """,
    )
    project.build("net").ok()
    assert project.manifest("net")["targets"]["onnx"]["verified"] == "executed"
