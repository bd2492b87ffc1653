"""Models that onnxruntime's own quantizer wrote in its QOperator form."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from modelbuild.graph import qoperator
from modelbuild.graph.run import Session

NETWORK = """
<ir_version: 8, opset_import: ["" : 13]>
net (float[1,3,8,8] x) => (float[1,5] y, float[1,2] z) <int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}> {
    a = Conv<pads = [1, 1, 1, 1]>(x, kernel, bias)
    gate = Sigmoid(a)
    gated = Mul(a, gate)
    leaky = LeakyRelu<alpha = 0.2>(a)
    sum = Add(gated, leaky)
    padded = Pad(sum, pads)
    largest = MaxPool<kernel_shape = [4, 4], strides = [2, 2]>(padded)
    mean = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(a)
    both = Concat<axis = 1>(largest, mean)
    pooled = GlobalAveragePool(both)
    flat = Flatten(pooled)
    y = Gemm<transB = 1>(flat, rows, offsets)
    product = MatMul(flat, columns)
    z = Softmax(product)
}"""
SHAPES = {"kernel": (4, 3, 3, 3), "bias": (4,), "rows": (5, 8), "offsets": (5,), "columns": (8, 2)}
INPUTS = [{"x": np.random.RandomState(seed).standard_normal((1, 3, 8, 8)).astype("f")} for seed in range(4)]


def quantized(path, per_channel=True):
    model, random = onnx.parser.parse_model(NETWORK), np.random.RandomState(0)
    for name, shape in SHAPES.items():
        values = random.uniform(-0.3, 0.3, shape).astype("f")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    pending = iter(INPUTS)
    reader = type("Reader", (), {"get_next": lambda _: next(pending, None)})()
    form, bytes_ = quantization.QuantFormat.QOperator, quantization.QuantType.QUInt8
    # Seven bits for the weights, which no CPU's kernels saturate on.
    options = {"per_channel": per_channel, "reduce_range": True, "activation_type": bytes_}
    quantization.quantize_static(model, path, reader, form, **options)
    return onnx.load(path)


@pytest.mark.parametrize("per_channel", [False, True])
def test_the_qdq_form_has_only_standard_operators_and_the_same_results(tmp_path, per_channel):
    model = quantized(tmp_path / "net.onnx", per_channel)
    assert len({node.op_type for node in model.graph.node} & qoperator.FLOAT_OPS.keys()) >= 10
    original = Session(model)
    qoperator.to_qdq(model)
    onnx.checker.check_model(model, full_check=True)
    assert not qoperator.is_used(model) and {node.domain for node in model.graph.node} == {""}
    for inputs in INPUTS:
        for name, value in Session(model)(inputs).items():
            np.testing.assert_allclose(value, original(inputs)[name], atol=0.01 * np.abs(value).max())


@pytest.mark.slow
def test_each_target_agrees_with_onnxruntime(project):
    project.write("recipes/net.yaml", "source: {onnx: net.onnx}\ntargets: {openvino: , tflite: , myriad: }")
    quantized(project.root / "recipes/net.onnx")
    project.build().ok()
    assert "no" not in {target["verified"] for target in project.manifest("net")["targets"].values()}
