import numpy as np
import pytest
from PIL import Image

from modelbuild.targets.tflite import litert

NET = """<ir_version: 8, opset_import: ["": 11]> g (float[1,3,16,16] image) => (float[1,2,16,16] heat)
    <float[2,3,1,1] w = {0.5, -0.2, 0.1, 0.3, 0.3, -0.4}> {heat = Conv(image, w)}"""
RECIPE = """
    source: {onnx: net.onnx}
    preprocess:
      image:
        feed: {color: BGR, layout: NHWC, dtype: uint8}
        model: {color: RGB, layout: NCHW}
        divide: 255
    targets: {tflite: {precision: int8}}
    calibration: {samples: [photos/train*.png]}
    verify: {samples: [photos/test.png]}
"""


def photograph(project, name, seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (16, 16, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(project.write(f"recipes/photos/{name}.png", b""))
    return pixels


@pytest.mark.slow
def test_new_pixels_quantize_again_without_converting_again(project):
    project.onnx("recipes/net.onnx", NET)
    project.write("recipes/net.yaml", RECIPE)
    pixels, *_ = (photograph(project, name, seed) for seed, name in enumerate(("test", "train1", "train2")))
    assert "SNR" in project.build("net").ok().out
    heat = litert.Interpreter(project.artifact("net", "net.tflite"))(
        {"image": pixels[None, ..., ::-1].copy()}
    )
    expected = np.einsum("hwc,oc->ohw", pixels / 255, [[0.5, -0.2, 0.1], [0.3, 0.3, -0.4]])
    assert np.linalg.norm(heat["heat"][0] - expected) < 0.02 * np.linalg.norm(expected)

    photograph(project, "train1", 9)
    assert project.build("net").ok().built == {"net:calibration", "net:tflite"}
