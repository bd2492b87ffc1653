import json

import onnx
import pytest
from click.testing import CliRunner

from modelbuild.cli.main import main

NETWORK = """
<ir_version: 8, opset_import: ["" : 13], producer_name: "by hand">
net (float[N,3,4,4] image) => (float[N,2,4,4] scores, int64[4,K] found)
    <float[2,3,1,1] w = {1, 2, 3, 4, 5, 6}, float top = {6}> {
    [stem] conv = Conv <strides = [1, 1]> (image, w)
    ["act[0]"] scores = Clip(conv, , top)
    [search] where = NonZero(scores)
    found = Identity(where)
}"""


@pytest.fixture
def save(tmp_path):
    """Writes ONNX text as a file."""

    def write(text=NETWORK, name="net.onnx"):
        onnx.save(onnx.parser.parse_model(text), tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def cli():
    """Runs `modelbuild`, and lets a traceback fail the test."""
    return lambda *args: CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


@pytest.fixture
def described(cli):
    def strict(constant):
        raise AssertionError(f"{constant} is not JSON")

    def inspect(*args):
        result = cli("inspect", *args, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout, parse_constant=strict)

    return inspect


@pytest.fixture
def inception(request):
    """The folder of a quantization-trained network, as a frozen .pb and as a uint8 .tflite."""
    return request.path.parents[2] / "check/diff" / "inception_fq"


@pytest.fixture
def saved_model(request):
    """TensorFlow's file for softmax(conv2d(image, w)), with a 3x3x3x4 variable. The weights are left out."""
    return request.path.parent / "saved_model"
