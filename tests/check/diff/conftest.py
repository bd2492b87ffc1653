import json

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx import numpy_helper

from modelbuild.cli.main import main

NETWORK = """
<ir_version: 8, opset_import: ["": 17]>
net (float[1,3,16,16] image) => (float[1,10] scores) {
    conv1 = Conv <pads = [1,1,1,1]> (image, w1, b1)
    relu1 = Relu(conv1)
    conv2 = Conv <pads = [1,1,1,1]> (relu1, w2, b2)
    relu2 = Relu(conv2)
    conv3 = Conv <pads = [1,1,1,1]> (relu2, w3, b3)
    sum = Add(conv3, relu1)
    pool = MaxPool <kernel_shape = [2,2], strides = [2,2]> (sum)
    flat = Flatten(pool)
    logits = Gemm <transB = 1> (flat, w4, b4)
    scores = Softmax(logits)
}"""
KERNELS = {"1": (8, 3, 3, 3), "2": (8, 8, 3, 3), "3": (8, 8, 3, 3), "4": (10, 512)}


@pytest.fixture
def network(tmp_path):
    """Writes a small residual network, with `edits` made to its text and `noise` added to its weights."""

    def write(name, seed=0, edits=None, noise=None, prefix=""):
        text = NETWORK
        for old, new in (edits or {}).items():
            assert old in text
            text = text.replace(old, new)
        model = onnx.parser.parse_model(text)
        random = np.random.RandomState(seed)
        for layer, shape in KERNELS.items():
            kernel = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
            for key, value in ((f"w{layer}", kernel), (f"b{layer}", 0.1 * random.standard_normal(shape[0]))):
                change = np.random.RandomState(99).standard_normal(value.shape) * value.std()
                value = value + (noise or {}).get(key, 0) * change
                model.graph.initializer.append(numpy_helper.from_array(value.astype(np.float32), key))
        onnx.save(onnx.compose.add_prefix(model, prefix), tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def graph(tmp_path):
    """Writes a graph that is given as ONNX text."""

    def write(name, text):
        onnx.save(
            onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}'), tmp_path / name
        )
        return tmp_path / name

    return write


@pytest.fixture
def run_diff():
    return lambda *args: CliRunner().invoke(main, ["diff", *map(str, args)], catch_exceptions=False)


@pytest.fixture
def diff(run_diff):
    """What `modelbuild diff --json` prints, which must be strict JSON."""

    def compare(*args):
        result = run_diff(*args, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout, parse_constant=pytest.fail)

    return compare
