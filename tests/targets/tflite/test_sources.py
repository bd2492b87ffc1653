import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from modelbuild.api import SourceContext
from modelbuild.api.errors import BuildError
from modelbuild.check.verify import compare, seeded
from modelbuild.engine.toolchains import install
from modelbuild.engine.toolchains.catalog import Toolchain
from modelbuild.graph import files
from modelbuild.graph.run import Session
from modelbuild.sources.tensorflow.source import TensorflowSource
from modelbuild.sources.tflite import rewrites as tflite_rewrites
from modelbuild.sources.tflite.source import TfliteSource
from modelbuild.targets.tflite import litert
from modelbuild.targets.tflite.flatbuffer import Flatbuffer

slow = pytest.mark.slow
INCEPTION = Path(__file__).parents[2] / "check/diff/inception_fq"
TFLITE = TfliteSource(url="net.tflite").step(SourceContext())


def tensorflow(**options):
    return TensorflowSource(graph="net.pb", **options).step(SourceContext())


def names(built, side):
    return [port["name"] for port in built.result.facts[side]]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, toolchain = tmp_path_factory.mktemp("models"), Toolchain("tensorflow")
    install.ensure(toolchain, print)
    script = Path(__file__).with_name("make_models.py")
    subprocess.run([toolchain.python, script], cwd=folder, env=toolchain.environment(), check=True)
    return folder


@pytest.fixture(scope="module")
def mediapipe(tmp_path_factory):
    """The trained models in Google's wheel (Apache-2.0), by name. Later wheels hold none."""
    folder = tmp_path_factory.mktemp("mediapipe")
    flags = ["--no-deps", "--only-binary=:all:", "--python-version=3.11", "--platform=manylinux_2_28_x86_64"]
    subprocess.run(
        [sys.executable, "-m", "pip", "download", *flags, "mediapipe==0.10.21"], cwd=folder, check=True
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        members = [name for name in wheel.namelist() if name.endswith(".tflite")]
        return {Path(name).stem: Path(wheel.extract(name, folder)) for name in members}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"", "it is empty"),
        ((INCEPTION / "inception_uint8.tflite").read_bytes()[:9000], "LiteRT cannot load the model"),
    ],
    ids=["pointer", "empty", "truncated"],
)
def test_what_is_no_tflite_file_is_refused_before_any_install(
    source, tmp_path, monkeypatch, content, message
):
    monkeypatch.setenv("MODELBUILD_TOOLCHAINS", str(tmp_path / "toolchains"))
    (tmp_path / "net.tflite").write_bytes(content)
    with pytest.raises(BuildError, match=message):
        source(TFLITE, tmp_path / "net.tflite")
    assert not (tmp_path / "toolchains").exists()


def test_a_saved_model_is_named_by_its_folder(source, tmp_path):
    with pytest.raises(BuildError, match=r"holds no saved_model\.pb"):
        source(tensorflow(), tmp_path)
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(BuildError, match="Name the folder"):
        source(tensorflow(), tmp_path / "saved_model.pb")


def test_erased_names_become_unique_and_the_results_stay():
    content = (INCEPTION / "inception_uint8.tflite").read_bytes()
    file = Flatbuffer(content)
    for index in set(range(len(file.tensors))) - {*file.graph.inputs, *file.graph.outputs}:
        file.rename(index, "input" if index % 2 else "")
    tflite_rewrites.rewrite(file)
    before, after = litert.Interpreter(content), litert.Interpreter(file.content())
    assert len({tensor.name for tensor in file.tensors} - {b""}) == len(file.tensors)
    assert compare.check(after, seeded.record(before, before.inputs), 0, "it")["error"] == 0


def test_block_sparse_weights_are_unpacked():
    def dense(size):
        return schema.DimensionMetadataT(denseSize=size)

    blocks = schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR,
        arraySegments=schema.Uint8VectorT([0, 1, 1, 3]),
        arrayIndices=schema.Uint8VectorT([1, 0, 1]),
    )
    file = Flatbuffer((INCEPTION / "inception_uint8.tflite").read_bytes())
    packed = file.add_constant("packed", np.arange(1, 7, dtype=np.float32))
    file.tensors[packed].shape = [3, 4]
    file.tensors[packed].sparsity = schema.SparsityParametersT([0, 1, 2], [1], [dense(3), blocks, dense(2)])
    unpacked = file.add_like(packed, "unpacked")
    file.graph.operators.append(file.operator("DENSIFY", [packed], [unpacked]))
    tflite_rewrites.rewrite(file)
    assert file.values(unpacked).tolist() == [0, 0, 1, 2, 0, 0, 0, 0, 3, 4, 5, 6]


@slow
@pytest.mark.parametrize(
    "name", ["face_detection_short_range", "face_detection_full_range_sparse", "selfie_segmentation"]
)
def test_mediapipe_models_agree_with_litert(source, mediapipe, name):
    built, original = source(TFLITE, mediapipe[name]), litert.Interpreter(mediapipe[name])
    (port,) = original.inputs
    inputs = {port.name: np.random.default_rng(5).normal(size=port.shape).astype("float32")}
    actual, expected = Session(built.folder)(inputs), original(inputs)
    assert list(actual) == list(expected)
    assert max(compare.error(actual[output], expected[output]) for output in expected) < 1e-3
    assert [node.op_type for node in files.load(built.folder).graph.node].count("Transpose") < 20


@slow
def test_two_conversions_give_equal_bytes(source, mediapipe):
    first, second = (source(TFLITE, mediapipe["face_detection_short_range"]) for _ in range(2))
    assert first.content == second.content


@slow
def test_an_operator_that_only_mediapipe_has_is_named(source, mediapipe):
    with pytest.raises(BuildError, match="Landmarks2TransformMatrix"):
        source(TFLITE, mediapipe["face_landmark_with_attention"])


@slow
@pytest.mark.parametrize("is_static", [True, False])
def test_a_model_that_onnx2tf_optimizes_wrongly_is_fenced_and_only_a_dynamic_one_keeps_the_transposes(
    source, network, mediapipe, is_static
):
    model = files.load(source(TFLITE, mediapipe["hand_recrop"]).folder)
    if not is_static:
        model.graph.ClearField("value_info")
        for port in (*model.graph.input, *model.graph.output):
            port.type.tensor_type.shape.dim[0].dim_param = "batch"
    result = network(model, calibration=0).tflite().result
    assert result.verification["error"] < 1e-5
    assert any("transposes more than it needs" in warning for warning in result.warnings) != is_static


@slow
def test_a_uint8_file_keeps_its_types(source):
    facts = source(TFLITE, INCEPTION / "inception_uint8.tflite").result.facts
    assert facts["inputs"] == [{"name": "input", "dtype": "uint8", "shape": [1, 64, 64, 3]}]
    assert facts["outputs"] == [{"name": "Predictions", "dtype": "uint8", "shape": [1, 10]}]


@slow
def test_a_file_with_only_its_weights_quantized_converts(source, made):
    assert 0 < source(TFLITE, made / "int8_weights.tflite").result.verification["error"] < 0.02


@slow
def test_a_quantization_trained_graph_goes_on_to_int8(source, network):
    built = source(tensorflow(inputs="input:0", outputs="Predictions"), INCEPTION / "inception_fq.pb")
    assert names(built, "outputs") == ["Predictions:0"]
    assert network(files.load(built.folder)).int8("tflite").result.verification["snr_db"] > 25


@slow
def test_every_form_of_fake_quant_is_exact(source, made):
    built = source(tensorflow(), made / "fake_quant.pb")
    assert (names(built, "inputs"), names(built, "outputs")) == (["in:0"], ["out:0"])
    assert built.result.verification["error"] < 1e-5


@slow
def test_a_saved_model_has_its_signatures_names_and_a_dynamic_batch(source, made):
    built = source(tensorflow(outputs=["sum", "difference"]), made / "saved")
    assert (names(built, "inputs"), names(built, "outputs")) == (["bias", "image"], ["sum", "difference"])
    bias = np.arange(4, dtype="float32")
    outputs = Session(built.folder)({"image": np.zeros((3, 8, 8, 3), "float32"), "bias": bias})
    np.testing.assert_equal([outputs["sum"][2, 0, 0], outputs["difference"][2, 0, 0]], [bias, -bias])


@slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, 'the input "x:0" has no shape'),
        ({"outputs": "hiden"}, "Closest: hidden:0"),
        ({"shapes": {"x": [2]}}, r"cannot convert these operators: Lgamma \(gamma\)"),
    ],
)
def test_what_stops_a_graph_is_named(source, made, options, message):
    with pytest.raises(BuildError, match=message):
        source(tensorflow(**options), made / "shapeless.pb")
