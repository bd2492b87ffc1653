"""ONNX files, Model Zoo archives and hand-written graphs as sources."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import tiny

from modelbuild.api.errors import BuildError
from modelbuild.check.verify import samples

X = np.random.RandomState(0).randn(1, 3, 4, 6).astype(np.float32)
LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
OLD = """
    <ir_version: 3, opset_import: ["" : 7]>
    net (float[1,3,4,6] image, float factor) => (float[1,3,4,6] y) <float factor = {2}> {
        y = Mul(image, factor)
    }"""


def zoo_archive(folder, model, x, y, layout="folders"):
    """`folder`.tar.gz, as the Model Zoo lays one out."""
    (inner := folder / "net").mkdir(parents=True)
    onnx.save(model, inner / "model.onnx")
    (inner / "._model.onnx").write_bytes(b"what macOS adds")
    if layout == "npz":
        np.savez(inner / "test_data_0.npz", inputs=[x], outputs=[y])
    else:
        (inner / "test_data_set_0").mkdir()
        for name, value in (("input_0.pb", x), ("output_0.pb", y)):
            onnx.save_tensor(onnx.numpy_helper.from_array(value), inner / "test_data_set_0" / name)
    return Path(shutil.make_archive(folder, "gztar", folder))


def with_side_file(path, location):
    model = onnx.parser.parse_model(tiny.model())
    (factor,) = model.graph.initializer
    factor.ClearField("float_data")
    factor.data_location = onnx.TensorProto.EXTERNAL
    factor.external_data.add(key="location", value=location)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("layout", ["folders", "npz"])
def test_an_old_archive_is_verified_by_its_own_test_data(project, source, layout):
    zoo_archive(project.root / "recipes/good", onnx.parser.parse_model(OLD), X, 2 * X, layout)
    made = source("source: {onnx: good.tar.gz}")
    assert made.result.verification["against"] == "the archive's test data"
    assert np.array_equal(next(samples.stream(made.folder)).inputs["image"], X)

    zoo_archive(project.root / "recipes/bad", onnx.parser.parse_model(OLD), X, 2.01 * X, layout)
    with pytest.raises(BuildError, match="against the archive's test data"):
        source("source: {onnx: bad.tar.gz}")


@pytest.mark.slow
@pytest.mark.skipif(not LIGHT.is_dir(), reason="this onnx wheel has no test models")
def test_inception_v1_builds_from_an_unpinned_archive_of_its_architecture(project, web):
    model = onnx.load(LIGHT / "light_inception_v1.onnx")
    y = onnx.numpy_helper.to_array(onnx.load_tensor(LIGHT / "light_inception_v1_output_0.pb"))
    x = np.linspace(0, 1, 3 * 224 * 224, endpoint=False, dtype=np.float32).reshape(1, 3, 224, 224)
    zoo_archive(web.folder / "inception_v1", model, x, y)
    project.example("inception_v1")
    address = "hf://onnxmodelzoo/inception-v1-12/inception-v1-12.onnx"
    project.edit("recipes/inception_v1.yaml", address, f"{web.url}/inception_v1.tar.gz")
    assert "is not pinned" in project.build("inception_v1").ok().out
    assert project.manifest("inception_v1")["steps"]["reference"]["summary"] == "1 sample of the archive"


def test_side_files_come_along_from_a_folder_or_an_archive(project, source):
    with_side_file(project.root / "recipes/pack/net.onnx", "data/factor.bin")
    project.write("recipes/pack/data/factor.bin", np.float32(7).tobytes())
    project.onnx("recipes/pack/other.onnx", tiny.model())
    shutil.make_archive("recipes/pack", "zip", "recipes/pack")
    for location in ("pack/net.onnx", "{url: pack.zip, member: net.onnx}"):
        assert np.array_equal(source(f"source: {{onnx: {location}}}")(image=X)["y"], 7 * X)
    for location, words in {
        "pack.zip": "Pick one with `member`: net.onnx, other.onnx",
        "{url: pack.zip, member: nett.onnx}": "Closest: net.onnx",
        "{url: pack.zip, member: data}": "this is a folder",
        "pack": "this is a folder",
    }.items():
        with pytest.raises(BuildError, match=words):
            source(f"source: {{onnx: {location}}}")


@pytest.mark.parametrize("location", ["../factor.bin", "data/../../factor.bin", "..\\factor.bin", "{root}"])
def test_a_side_file_outside_the_models_folder_is_refused(project, source, location):
    outside = project.write("factor.bin", np.float32(7).tobytes())
    with_side_file(project.root / "recipes/net.onnx", location.format(root=outside))
    with pytest.raises(BuildError, match="outside the model's folder"):
        source("source: {onnx: net.onnx}")


@pytest.mark.parametrize("key", ["onnx", "onnx_text"])
def test_a_graph_may_be_written_as_text(project, source, key):
    project.write("recipes/net.onnxtxt", tiny.model(3).replace("\n", "\r\n").encode("utf-8-sig"))
    assert np.array_equal(source(f"source: {{{key}: net.onnxtxt}}")(image=X)["y"], 3 * X)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("Mul(same,", "Mul(same", "not valid ONNX text"),
        ("Mul(same", "Mul(typo", "typo"),
        ("Mul(", "Mull(", "Mull"),
        (', opset_import: ["" : 13]', "", "names no opset"),
    ],
)
def test_a_mistake_in_a_text_graph_is_named(project, source, old, new, words):
    project.write("recipes/net.txt", tiny.model().replace(old, new))
    with pytest.raises(BuildError, match=words):
        source("source: {onnx_text: net.txt}")


def test_a_function_may_make_a_graph_with_onnx_helper(project, source):
    code = """
        from onnx import TensorProto, helper

        def make(op):
            x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, X_SHAPE) for name in "xy")
            graph = helper.make_graph([helper.make_node(op, ["x"], ["y"])], "g", [x], [y])
            return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]) if op else graph
        """
    project.write("recipes/net.py", code.replace("X_SHAPE", str(X.shape)))
    made = source("source: {python: {function: net.py:make, args: {op: Neg}}}")
    assert np.array_equal(made(x=X)["y"], -X)
    assert made.model.ir_version == 7
    with pytest.raises(BuildError, match="returned GraphProto"):
        source("source: {python: {function: net.py:make, args: {op: ''}}}")
