"""A good file of another kind is named, with the line that takes it."""

import zipfile

import onnx
import pytest
import tiny

from modelbuild.graph.files import not_a_model

ONNX = onnx.parser.parse_model(tiny.model()).SerializeToString()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (ONNX, "an ONNX model. Use `source: {onnx: file}`"),
        (b'<?xml version="1.0"?>\n<net name="n" version="10">', "`source: {openvino: file}`"),
        (b"\x89HDF\r\n\x1a\n", "`source: {tensorflow: {graph: file}}`"),
        (["config.json", "metadata.json", "model.weights.h5"], "a Keras model"),
        (["net/data.pkl", "net/constants.pkl"], "`source: {torchscript: file}`"),
        (["net/data.pkl"], "weights: file"),
        (b'\x10\0\0\0\0\0\0\0{"weight":', "a checkpoint"),
        (b"\n\x12\n\x01x\x12\x0bPlaceholder", "a TensorFlow graph"),
        (ONNX[:-20], "truncated"),
        (b"\x1c\0\0\0TFL3", "truncated"),
    ],
    ids=range(10),
)
def test_a_file_is_named_by_its_content(tmp_path, content, words):
    path = tmp_path / "file"
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        with zipfile.ZipFile(path, "w") as archive:
            for name in content:
                archive.writestr(name, "")
    assert words in str(not_a_model(path, "a TFLite model"))
