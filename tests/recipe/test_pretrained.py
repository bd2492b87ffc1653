"""How a source that knows its preprocessing fills in each target's. tests/vision has the real libraries."""

import json

import numpy as np
import onnx
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Job
from modelbuild.graph import files, interface
from modelbuild.graph.run import Session
from modelbuild.recipe.planner import plan
from modelbuild.sources import pretrained

SOURCE = "source: {ultralytics: best.pt}\n"
NETWORK = """<ir_version: 8, opset_import: ["" : 17]>
    net (float[1, 3, 4, 4] images) => (float[1, 3, 4, 4] y) { y = Identity (images) }"""
MEAN, STD, ORANGE = np.array([0.1, 0.2, 0.3]), np.array([0.5, 0.25, 2]), np.array([255, 102, 0])


def preprocessed(folder, planned):
    """The target's graph, for a source that learnt MEAN and STD, and that it letterboxes."""
    network, source, out = places = [folder / name for name in ("network", "source", "out")]
    for place in places:
        place.mkdir()
    files.save(onnx.parser.parse_model(NETWORK), network)
    known = {"color": "RGB", "mean": MEAN.tolist(), "std": STD.tolist()}
    (source / "preprocess.json").write_text(json.dumps(known))
    (source / "task.json").write_text(json.dumps({"resize": "letterbox", "pad_color": 114}))
    (target,) = planned.targets.values()
    step = planned.steps[target.graph.step]
    step.function(Job(step.options, {"model": network, "trained": source}, out, folder))
    return files.load(out)


@pytest.mark.parametrize(
    ("text", "port", "pixel", "mean"),
    [
        ("targets: {onnx: {}}", "uint8[1,3,4,4]", ORANGE, MEAN),
        ("targets: {myriad: {}}", "uint8[1,3,4,4]", ORANGE[::-1], MEAN),
        ("targets: {tflite: {}}", "uint8[1,4,4,3]", ORANGE, MEAN),
        ("targets: {onnx: {feed: {range: [-1, 1]}}}", "float32[1,3,4,4]", ORANGE / 127.5 - 1, MEAN),
        (
            "preprocess: {images: {mean: 0.5, feed: {color: RGB}}}\ntargets: {myriad: {}}",
            "uint8",
            ORANGE,
            0.5,
        ),
    ],
)
def test_each_feed_gives_the_network_what_it_was_trained_on(recipes, tmp_path, text, port, pixel, mean):
    model = preprocessed(tmp_path, plan("net", recipes.of(SOURCE + text)))
    (sent,) = interface.inputs(model)
    assert port in str(sent)
    image = np.broadcast_to(pixel if sent.shape[3] == 3 else pixel[:, None, None], sent.shape)
    (given,) = Session(model)({"images": image.astype(sent.dtype)}).values()
    np.testing.assert_allclose(given[0, :, 1, 1], (ORANGE / 255 - mean) / STD, atol=1e-5)


def test_a_larger_feed_is_letterboxed_as_in_training(recipes, tmp_path):
    recipe = recipes.of(SOURCE + "targets: {onnx: {feed: {size: {height: 4, width: 8}}}}")
    model = preprocessed(tmp_path, plan("net", recipe))
    (given,) = Session(model)({"images": np.zeros((1, 3, 4, 8), np.uint8)}).values()
    np.testing.assert_allclose((given[0, 0, :, 0] * STD[0] + MEAN[0]) * 255, [114, 0, 0, 114], atol=1e-3)


@pytest.mark.parametrize(
    ("text", "layouts"),
    [
        ("targets: {onnx: {}, tflite: {}}", []),
        (
            "targets: {myriad: {}, onnx: {precision: int8}, ethos_u: {accelerator: ethos-u55-128}}",
            ["apart", "apart", "grids"],
        ),
        ("targets: {myriad: {}}\nexport: {outputs: [mine]}", []),
    ],
)
def test_a_yolo_gets_other_outputs_only_where_they_are_needed(recipes, text, layouts):
    steps = plan("net", recipes.of(f"{SOURCE}calibration: {{samples: photos}}\n{text}")).steps
    assert sorted(step.options["layout"] for name, step in steps.items() if "-outputs" in name) == layouts


def test_a_missing_library_is_named():
    with pytest.raises(BuildError, match="Run `pip install no_such_library`"):
        pretrained.prepare("no_such_library", ("source",))
