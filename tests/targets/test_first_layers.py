"""An FP16 artifact whose first layers must stay in FP32."""

import numpy as np
import pytest
import vendors

from modelbuild.check.verify.compare import Mismatch

DIFFERENCE = "a = Conv(IN, w) b = Conv(IN, nearly) d = Sub(b, a) OUT = Mul(d, k)"
WIDE = "c = Conv<pads=[1,1,1,1]>(IN, up) r = Relu(c) OUT = Conv<pads=[1,1,1,1]>(r, down)"
TARGETS = [
    "onnx",
    "openvino",
    pytest.param("ncnn", marks=pytest.mark.slow),
    *(pytest.param(name, marks=vendors.needs(name)) for name in ("qnn", "tensorrt_rtx")),
]


def chain(network, first, second):
    """Rounding the weights of DIFFERENCE to FP16 changes its result by about a tenth."""
    body = f"{first.replace('IN', 'x').replace('OUT', 'm')} {second.replace('IN', 'm').replace('OUT', 'y')}"
    w, change = np.random.default_rng(1).normal(size=(2, 36, 36, 1, 1))
    weights = {"w": w, "nearly": w + change / 500, "k": np.array(100), "up": (64, 36, 3, 3)}
    graph = f"(float[1,36,8,8] x) => (float[1,36,8,8] y) {{ {body} }}"
    return network(graph, calibration=0, down=(36, 64, 3, 3), **weights)


@pytest.mark.parametrize("target", TARGETS)
def test_first_layers_that_fp16_spoils_stay_in_fp32_and_the_rest_is_halved(network, target):
    net = chain(network, DIFFERENCE, WIDE)
    built = net.target(target, precision="fp16")
    assert built.result.verification["error"] < 1e-2 == built.result.verification["tolerance"]
    assert "12% of the multiply-adds, stay in FP32" in built.result.warnings[0]
    if target == "qnn":
        assert built.result.facts["cost"]["cpu_operators"] == ["a (Conv)", "b (Conv)", "d (Sub)", "m (Mul)"]
        assert not any("too coarse" in note for note in built.result.notes)
    else:
        weights = next(data for name, data in built.content.items() if name.endswith((".onnx", ".bin")))
        assert 0.5 < len(weights) / net.model.ByteSize() < 0.6


def test_late_layers_that_fp16_spoils_fail_with_the_error_of_plain_fp16(network):
    with pytest.raises(Mismatch, match=r"where 0.01 is allowed(.|\n)*precision: fp32"):
        chain(network, WIDE, DIFFERENCE).target("openvino")
