"""What the tests of the vendors' targets share."""

import os

import numpy as np
import onnx
import pytest

from modelbuild.engine.toolchains.catalog import Toolchain

NET = """
<ir_version: 8, opset_import: ["": 13]>
net (float[N,3,16,16] image) => (float[N,8,8,8] features, float[N,8] scores) {
    [first] a = Conv<pads = [1, 1, 1, 1]>(image, w1)
    b = Relu(a)
    [second] features = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(b, w2)
    c = GlobalAveragePool(features)
    scores = Flatten(c)
}
"""
BASE = """
source: {onnx: net.onnx}
preprocess:
  image:
    feed: {color: BGR, layout: NHWC, dtype: uint8}
    model: {color: RGB, layout: NCHW}
    mean: [120, 110, 100]
    std: [50, 60, 70]
calibration: {samples: samples}
"""


def needs(toolchain):
    """Marks tests that download a vendor's tools, which is the contributor's to accept."""
    accepted = os.environ.get("MODELBUILD_ACCEPT_LICENSES", "").split(",")
    allowed = Toolchain(toolchain).is_installed or not {toolchain, "all"}.isdisjoint(accepted)
    return [pytest.mark.slow, pytest.mark.skipif(not allowed, reason="set MODELBUILD_ACCEPT_LICENSES")]


def add_network(project):
    """recipes/_net.yaml, which has all but the targets."""
    model, random = onnx.parser.parse_model(NET), np.random.default_rng(0)
    for name, shape in (("w1", (8, 3, 3, 3)), ("w2", (8, 8, 3, 3))):
        weights = random.normal(0, 0.2, shape).astype("float32")
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    project.write("recipes/net.onnx", model.SerializeToString())
    project.write("recipes/_net.yaml", BASE)
    (project.root / "recipes/samples").mkdir()
    for number in range(8):
        np.save(project.root / f"recipes/samples/{number}.npy", random.integers(0, 256, (16, 16, 3), "uint8"))


def add_graph(project, name, graph, targets, opset=13):
    project.write(f"recipes/{name}.onnxtxt", f'<ir_version: 9, opset_import: ["": {opset}]> g {graph}')
    project.write(f"recipes/{name}.yaml", f"source: {{onnx: {name}.onnxtxt}}\ntargets: {targets}")


def add_face(project, shared):
    """recipes/_face.yaml, for UltraFace on the astronaut."""
    folder = shared / "cases/ultraface"
    project.write(
        "recipes/_face.yaml",
        f"""
        source: {{onnx: "{folder}/version-RFB-320.onnx"}}
        preprocess:
          input:
            {{feed: {{color: RGB, layout: NHWC, dtype: uint8}}, model: {{layout: NCHW}}, mean: 127, std: 128}}
        calibration: {{samples: "{folder}/astronaut_320x240.png"}}
        """,
    )
    return folder / "astronaut_320x240.png"


def snr(actual, expected):
    return 10 * np.log10(
        np.sum(np.square(expected, dtype=float)) / np.sum(np.square(actual - expected, dtype=float))
    )
