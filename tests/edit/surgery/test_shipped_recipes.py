"""The stereo example, SSD300's decoder and the script for the Raspberry Pi."""

import itertools
import json
import runpy
import subprocess
import sys

import depthai
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from projects import REPOSITORY, Project

from modelbuild.api.step import Job
from modelbuild.engine.toolchains.catalog import Toolchain
from modelbuild.engine.toolchains.invoke import invoke
from modelbuild.targets.myriad.network import TOOLCHAIN, prepare

SCRIPT = REPOSITORY / "examples/detect_persons.py"
PERSON = (0.2, 0.1, 0.5, 0.9)


@pytest.fixture(scope="module")
def decoder():
    model = runpy.run_path(REPOSITORY / "recipes/models/ssd_decoder.py")["decoder"]()
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda offsets, logits: session.run(None, {"offsets": offsets, "logits": logits})


@pytest.fixture(scope="module")
def defaults():
    """[8732, 4]: the default boxes as centre and size, one at a time."""
    sizes, rows = np.array([21, 45, 99, 153, 207, 261, 315]) / 300, []
    for level, (cells, step) in enumerate([(38, 8), (19, 16), (10, 32), (5, 64), (3, 100), (1, 300)]):
        size = sizes[level]
        ratios = [2, 1 / 2, 3, 1 / 3] if level in (1, 2, 3) else [2, 1 / 2]
        squares = [(side, side) for side in (size, (size * sizes[level + 1]) ** 0.5)]
        for shape in squares + [(size * ratio**0.5, size / ratio**0.5) for ratio in ratios]:
            for row, column in itertools.product(range(cells), repeat=2):
                rows.append([(column + 0.5) * step / 300, (row + 0.5) * step / 300, *shape])
    return np.minimum(rows, 1)


def encode(box, defaults):
    """[1, 4, 8732]: the offsets with which every default box becomes `box`."""
    low, high = np.split(np.array(box), 2)
    shift = ((low + high) / 2 - defaults[:, :2]) / defaults[:, 2:] / 0.1
    growth = np.log((high - low) / defaults[:, 2:]) / 0.2
    return np.hstack([shift, growth]).T[None].astype(np.float32)


def test_no_offset_gives_the_default_boxes(decoder):
    boxes = 300 * decoder(np.zeros((1, 4, 8732), np.float32), np.zeros((1, 81, 8732), np.float32))[0][0]
    np.testing.assert_allclose(boxes[0], [-6.5, -6.5, 14.5, 14.5], atol=1e-3)  # 21 wide, around (4, 4)
    np.testing.assert_allclose(boxes[1], [1.5, -6.5, 22.5, 14.5], atol=1e-3)  # the next column
    np.testing.assert_allclose(boxes[-1], [57.722, 0, 242.278, 300], atol=1e-3)  # tall, and clipped


def test_a_known_box_is_recovered_from_every_default_box_and_scores_are_a_softmax(decoder, defaults, signed):
    logits = 3 * signed(1, 81, 8732)
    boxes, scores = decoder(encode(PERSON, defaults), logits)
    np.testing.assert_allclose(boxes[0], np.tile(PERSON, (8732, 1)), atol=1e-5)
    np.testing.assert_allclose(scores[0].T, np.exp(logits[0]) / np.exp(logits[0]).sum(0), atol=1e-6)


def test_the_example_keeps_the_best_of_overlapping_boxes_and_only_persons():
    boxes = np.float32([PERSON, (0.21, 0.1, 0.5, 0.9), (0.6, 0.2, 1.2, 0.8), (0, 0, 0.1, 0.1)])
    scores = np.float32([[0.3, 0.7, 0], [0.1, 0.9, 0], [0.4, 0.6, 0], [0, 0.1, 0.9]])
    found = runpy.run_path(SCRIPT)["persons"](boxes, scores, threshold=0.5)
    expected = [[0.9, 0.21, 0.1, 0.5, 0.9], [0.6, 0.6, 0.2, 1, 0.8]]
    np.testing.assert_allclose([[score, *box] for score, box in found], expected, atol=1e-6)


def red_detector(defaults):
    """In place of the trained network: it sees a person at PERSON in a picture that is more red than blue."""
    model = onnx.parser.parse_model("""<ir_version: 6, opset_import: ["": 11]>
        net (float[1,3,300,300] image) => (float[1,4,8732] boxes, float[1,81,8732] scores)
            <float[1,3,1,1] redness = {1, 0, -1}, int64[3] one = {1, 1, 1}, float[1,1,1] tiny = {0.0001}> {
            mean = GlobalAveragePool(image)  red = Conv(mean, redness)  evidence = Reshape(red, one)
            shift = Mul(evidence, tiny)  boxes = Add(shift, offsets)
            vote = Mul(evidence, weight)  scores = Add(vote, bias)
        }""")
    weight, bias = np.zeros((2, 1, 81, 8732), np.float32)
    weight[0, 1, -30:], bias[0, 0] = 3, 6
    constants = {"offsets": encode(PERSON, defaults), "weight": weight, "bias": bias}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in constants.items())
    return model


@pytest.mark.slow
def test_the_merged_recipe_reaches_a_blob_and_the_example_finds_the_person_on_the_cpu(project, defaults):
    project.example("ssd_boxes_myriad")
    project.write("recipes/red.onnx", red_detector(defaults).SerializeToString())
    base = (project.root / "recipes/ssd_myriad.yaml").read_text()
    project.write(
        "recipes/ssd_myriad.yaml", "source: {onnx: red.onnx}\n" + base[base.index("\npreprocess:") :]
    )
    project.build("ssd_boxes_myriad").ok()
    blob = depthai.OpenVINO.Blob(project.artifact("ssd_boxes_myriad", "ssd_boxes_myriad.blob"))
    shapes = {name: tensor.dims[::-1] for name, tensor in blob.networkOutputs.items()}
    assert shapes == {"boxes": [1, 8732, 4], "scores": [1, 8732, 81]}

    xml = project.artifact("ssd_boxes_myriad", "ssd_boxes_myriad.xml")
    for colour in ("red", "blue"):
        Image.new("RGB", (200, 100), colour).save(project.root / f"{colour}.png")
    command = [sys.executable, SCRIPT, xml, "red.png", "blue.png", "--device", "CPU"]
    printed = subprocess.run(command, cwd=project.root, check=True, capture_output=True, text=True).stdout
    assert printed == "red.png: 1 person\n  1.00 at (40, 10) to (100, 90)\nblue.png: 0 persons\n"

    # The release that the Raspberry Pi has. Its toolchain has no Pillow, so the picture is read here.
    np.save(project.root / "red.npy", runpy.run_path(SCRIPT)["read"](project.root / "red.png")[0])
    code = (
        "import numpy, runpy, sys; script = runpy.run_path(sys.argv[1]);"
        "out = script['load'](sys.argv[2], 'CPU')(numpy.load('red.npy'));"
        "print([box.tolist() for _, box in script['persons'](out['boxes'][0], out['scores'][0], 0.5)])"
    )
    old = Toolchain(TOOLCHAIN)
    printed = subprocess.check_output(
        [old.python, "-c", code, SCRIPT, xml], cwd=project.root, env=old.environment()
    )
    np.testing.assert_allclose(json.loads(printed), [PERSON], atol=0.005)


@pytest.fixture(scope="module")
def stereo(tmp_path_factory):
    """stereo_myriad, and as `raw` its graph as exported."""
    project = Project(tmp_path_factory.mktemp("stereo") / "project")
    project.example("stereo_myriad")
    project.write(
        "recipes/raw.yaml",
        "extends: stereo_myriad.yaml\nsurgery: []\npreprocess: false\ntargets: {myriad: false}",
    )
    project.printed = project.build("stereo_myriad", "raw").ok().out
    return project


@pytest.mark.slow
def test_stereo_reaches_a_blob_with_two_byte_inputs(stereo):
    blob = depthai.OpenVINO.Blob(stereo.artifact("stereo_myriad", "stereo_myriad.blob"))
    inputs = {name: (tensor.dataType.name, tensor.dims[::-1]) for name, tensor in blob.networkInputs.items()}
    assert inputs == {"left": ("U8F", [1, 3, 120, 160]), "right": ("U8F", [1, 3, 120, 160])}
    assert "2048" not in stereo.printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("patches", "error"),
    [
        ("", "Unsupported combination of indices"),
        ("block_mvn", "has type S32"),
        ("cast_around: {nodes: {op: [Less, Greater, Expand]}}", "Unsupported combination of indices"),
        ("block_mvn, cast_around: {nodes: {op: [Less, Greater, Expand]}}, simplify", None),
    ],
)
def test_the_raw_compiler_rejects_stereo_until_both_patches_are_made(
    stereo, operate, tmp_path, patches, error
):
    # Opset 11 has no Einsum, which this route of the compiler lacks too.
    steps = f"[set_shapes: {{left: [1, 3, 120, 160]}}, set_opset: 11, simplify, {patches}]"
    onnx.save(operate(onnx.load(stereo.artifact("raw", "raw.onnx")), steps).model, tmp_path / "model.onnx")
    network = prepare(tmp_path, tmp_path, {})
    build = network.request(network.dtypes("float16"), "float16")
    build |= {"blob": tmp_path / "model.blob", "shaves": 4, "cmx_slices": 4, "hardware_acceleration": True}
    (said,) = invoke(TOOLCHAIN, "compile", {"builds": [build]}, Job({}, {}, tmp_path, tmp_path))["errors"]
    assert error in said if error else said is None
