"""Files are read and written in pieces. Protobuf's own parser and serializer are the judges."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelbuild.api.errors import BuildError
from modelbuild.graph import files, wire

LARGE = wire.PIECE // 4 + 1


def model_with(lengths):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 13], producer_name: "test", metadata_props: ["a": "b"]>'
        "g (float[1] x) => (float[1] y) { y = Relu(x) }"
    )
    for index, length in enumerate(lengths):
        values = np.arange(length, dtype=np.float32)
        raw = index % 2 == 0
        model.graph.initializer.append(
            onnx.helper.make_tensor(f"w{index}", 1, [length], values.tobytes() if raw else values, raw)
        )
    return model


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(st.lists(st.sampled_from([0, 1, 29, 32, 4096, LARGE - 8, LARGE]), max_size=4))
def test_a_file_has_the_bytes_that_protobuf_writes_and_reads_back_whole(tmp_path_factory, lengths):
    model = model_with(lengths)
    path = files.save(model, tmp_path_factory.mktemp("model"))
    assert path.read_bytes() == model.SerializeToString(deterministic=True)
    assert files.load(path) == model


def test_an_outline_lacks_only_the_data_of_large_initializers(tmp_path):
    model = model_with([LARGE, LARGE, 5, LARGE - 8])
    outline = files.load_outline(files.save(model, tmp_path))
    model.graph.initializer[0].ClearField("raw_data")
    model.graph.initializer[1].ClearField("float_data")
    assert outline == model


@pytest.mark.parametrize("load", [files.load, files.load_outline])
@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: bytes(len(data)), lambda data: b"\xff" * len(data)],
)
def test_a_large_damaged_file_is_refused(tmp_path, load, damage):
    (path := tmp_path / "bad.onnx").write_bytes(damage(model_with([LARGE] * 3).SerializeToString()))
    with pytest.raises(BuildError, match="truncated, damaged or of another format"):
        load(path)
