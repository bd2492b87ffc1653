"""`modelbuild run` on raw tensors."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from modelbuild.cli.main import main

INCEPTION = Path(__file__).parents[1] / "check/diff/inception_fq/inception_uint8.tflite"
NET = """
<ir_version: 8, opset_import: ["": 13]>
net (float[1,2] a, int64[1,2] b) => (float[1,2] file, int64[1,2] twice) { file = Neg(a) twice = Add(b, b) }
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.parser.parse_model(NET), "net.onnx")
    np.savez("in.npz", b=[[3, 4]], a=[1.5, 2])
    return lambda *words: CliRunner().invoke(main, ["run", *map(str, words)])


def test_arrays_go_in_and_come_out_by_name(run):
    result = run("net.onnx", "in.npz", "-o", "out.npz", "--json")
    assert {name: value.tolist() for name, value in np.load("out.npz").items()} == {
        "file": [[-1.5, -2]],
        "twice": [[6, 8]],
    }
    assert json.loads(result.stdout)["results"][0]["outputs"][1]["max"] == 8


def test_a_quantized_input_takes_its_own_integers_or_real_values(run):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(INCEPTION))
    interpreter.allocate_tensors()
    (port,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()
    integers = np.random.default_rng(0).integers(0, 256, port["shape"], port["dtype"])
    interpreter.set_tensor(port["index"], integers)
    interpreter.invoke()
    scale, zero = port["quantization"]
    for value in (integers, (integers.astype("float32") - zero) * scale):
        np.save("x.npy", value)
        assert run(INCEPTION, "x.npy", "-o", "y.npz").exit_code == 0
        np.testing.assert_array_equal(
            np.load("y.npz")[output["name"]], interpreter.get_tensor(output["index"])
        )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("net.onnx a.npy", "has no array for"),
        ("net.onnx in.npz in.npz -o out.npz", "the outputs of one input"),
        ("net.onnx in.npz --target onnx", "--target is for a recipe"),
        ("gone.onnx in.npz", "there is no file gone.onnx"),
    ],
)
def test_a_mistake_is_one_message(run, words, message):
    np.save("a.npy", [1.0])
    result = run(*words.split())
    assert result.exit_code == 1 and message in result.stderr
