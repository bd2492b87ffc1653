"""The usual attention mask, (1 - mask) * finfo.min, on the targets whose chips compute in FP16."""

import numpy as np
import onnx
import pytest

from modelbuild.engine import plugins
from modelbuild.graph.lower import lower
from modelbuild.graph.run import Session

ATTENTION = """
<ir_version: 8, opset_import: ["" : 17]>
net (float[1,4] scores, float[1,4] mask) => (float[1,4] y) <float one = {1}, float least = {-3.4028235e38}> {
    hidden = Sub(one, mask)
    bias = Mul(hidden, least)
    sum = Add(scores, bias)
    y = Softmax(sum)
}"""


@pytest.mark.parametrize(
    ("kind", "options"), [("ncnn", {}), ("qnn", {"soc": "sm8550"}), ("rknn", {"platform": "rk3588"})]
)
def test_the_mask_fits_fp16_and_still_hides(kind, options):
    lacks = plugins.load("targets", kind).model_validate(options).needs().lacks
    model = lower(onnx.parser.parse_model(ATTENTION), lacks=lacks).model
    assert max(np.abs(onnx.numpy_helper.to_array(each)).max() for each in model.graph.initializer) < 65504
    inputs = {"scores": np.float32([[2, 2, 50, 9]]), "mask": np.float32([[1, 1, 0, 0]])}
    assert Session(model)(inputs)["y"].tolist() == [[0.5, 0.5, 0, 0]]
