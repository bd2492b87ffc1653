import numpy as np
import pytest
from PIL import Image

NHWC = {
    "float[1,3,16,16] image) => (float[1,10] scores) {": """float[N,H,W,3] pixels) => (float[1,10] scores) {
        image = Transpose <perm = [0,3,1,2]> (pixels)"""
}
TWO = "(float[8] %s, float[8] %s) => (float[8] y) { y = Sub(left, right) }"


def test_one_input_serves_both_layouts_under_any_name(network, diff):
    result = diff(network("a.onnx"), network("b.onnx", edits=NHWC))
    assert (len(result["pairs"]), result["first_divergence"]) == (10, None)


def test_a_float_model_gets_the_same_pixels_as_one_that_takes_bytes(graph, diff):
    a = graph("a.onnx", "(float[64] x) => (float[64] y) { y = Sqrt(x) }")
    b = graph("b.onnx", "(uint8[64] x) => (float[64] y) { t = Cast <to = 1> (x) y = Sqrt(t) }")
    assert [(pair["b"], pair["error"]) for pair in diff(a, b)["pairs"]] == [("y", 0)]


def test_inputs_go_by_name_before_order(graph, diff):
    a, b = graph("a.onnx", TWO % ("left", "right")), graph("b.onnx", TWO % ("right", "left"))
    assert diff(a, b)["first_divergence"] is None


@pytest.mark.parametrize(("shade", "first"), [(255, None), (0, "y")])
@pytest.mark.parametrize("suffix", [".npy", ".npz", ".png"])
def test_the_given_input_is_the_one_that_is_run(graph, diff, tmp_path, suffix, shade, first):
    text = "(float[1,3,4,6] x) => (float[1,3,4,6] y) { y = %s(x) }"
    path, pixels = tmp_path / f"x{suffix}", np.full((4, 6, 3), shade, np.uint8)
    if suffix == ".png":
        Image.fromarray(pixels).resize((20, 10)).save(path)
    else:
        (np.save if suffix == ".npy" else np.savez)(path, pixels - 128.0)
    a, b = graph("a.onnx", text % "Relu"), graph("b.onnx", text % "Abs")
    assert diff(a, b, "--input", path)["first_divergence"] == first


def test_the_table_marks_the_layer_and_ends_with_its_name(network, run_diff):
    lines = run_diff(
        network("a.onnx"), network("b.onnx", noise={"w2": 0.05}, prefix="x/")
    ).output.splitlines()
    assert next(line for line in lines if line.startswith("!")).endswith("conv2 = x/conv2")
    assert lines[-1].startswith('The first layer that diverges is "x/conv2" (Conv): error 0.0')
    assert "Their weights differ by 0.0" in lines[-1]


def test_a_name_stays_text_in_the_terminal_and_in_the_page(network, run_diff, tmp_path):
    hostile = network("b.onnx", noise={"w2": 0.05}, prefix="<script>\x1b[2J")
    output = run_diff(network("a.onnx"), hostile, "--html", tmp_path / "diff.html").output
    assert r"<script>\x1b[2Jconv2" in output
    page = (tmp_path / "diff.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.count("<circle") == 10


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("b.onnx", "b.onnx is not an ONNX model"),
        ("b.tflite", "b.tflite is not a TFLite model"),
        ("b.xml", "b.xml is not an OpenVINO IR"),
        ("b.blob", "b.blob is not a blob"),
        ("b.pt", "give one of .blob, "),
        ("b.pb", "b.pb is not a TensorFlow graph"),
    ],
)
def test_a_file_that_is_no_model_is_one_message(network, run_diff, tmp_path, name, message):
    for path in (tmp_path / name, tmp_path / "b.bin"):
        path.write_text("no model")
    result = run_diff(network("a.onnx"), tmp_path / name, "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_inputs_that_cannot_be_shared_are_one_message(network, graph, run_diff, tmp_path):
    a, two = network("a.onnx"), graph("two.onnx", TWO % ("left", "right"))
    assert "B takes left float32[8], right float32[8]" in run_diff(a, two).stderr
    other = graph("b.onnx", "(float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Relu(x) }")
    assert "[1, 3, 16, 16] does not fit x float32[1,3,8,8]" in run_diff(a, other).stderr
    np.savez(tmp_path / "x.npz", left=np.zeros(8))
    assert "no value for the input right" in run_diff(two, two, "--input", tmp_path / "x.npz").stderr
    (tmp_path / "x.npy").write_text("no array")
    assert "x.npy is not a NumPy file" in run_diff(a, a, "--input", tmp_path / "x.npy").stderr
