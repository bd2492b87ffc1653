"""onnxruntime's default options, on a list of detections that is empty."""

import numpy as np
import pytest

from modelbuild.graph.run import RunError, Session

# As torchvision clips its boxes.
CLIPPED = """(float[8,N] x) => (float[?,?] y) <int64[1] zero = {0}, int64[1] two = {2}, int64 i0 = {0},
    int64 i1 = {1}, float low = {0.5}, float[K,M] boxes, float[K,L,2] pairs> {
    score = ReduceMax<axes=[1], keepdims=0>(x)  is_kept = Greater(score, low)
    boxes = Compress<axis=0>(x, is_kept)  a, b = Split<axis=1>(boxes)
    a3 = Unsqueeze(a, two)  b3 = Unsqueeze(b, two)  pairs = Concat<axis=2>(a3, b3)
    s0 = Shape(boxes)  g0 = Gather(s0, i0)  rows = Unsqueeze(g0, zero)
    s1 = Shape(boxes)  g1 = Gather(s1, i1)  columns = Unsqueeze(g1, zero)
    shape = Concat<axis=0>(rows, columns)  y = Reshape<allowzero=0>(pairs, shape)
}"""


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_an_image_with_no_detection_runs_with_the_default_options(network, precision):
    net, nothing = network(CLIPPED, opset=17, calibration=0), {"x": np.zeros((8, 4), np.float32)}
    with pytest.raises(RunError, match="cannot be reshaped"):
        Session(net.model, optimized=True)(nothing)
    built = net.target("onnx", precision=precision)
    assert Session(built.folder, optimized=True)(nothing)["y"].shape == (0, 4)
