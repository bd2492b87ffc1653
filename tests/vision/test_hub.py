"""The sources `timm` and `huggingface`, against those libraries' own predictions."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from vision.steps import Steps

from modelbuild.api.errors import BuildError

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")


def by_timm(model, image):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        return model.eval()(transform(image)[None])[0].softmax(0).numpy()


def by_transformers(model, processor, image):
    with torch.no_grad():
        return model.eval()(**processor(images=image, return_tensors="pt"))


def built_and_run(project, source, photo):
    project.cli("new", "net", "--from", source).ok()
    project.cli("lock").ok()
    sources = project.manifest("net")["sources"]
    (commit,) = (value for value in sources.values() if re.fullmatch("[0-9a-f]{40}", value))
    (weights,) = (value for label, value in sources.items() if label.endswith("model.safetensors"))
    lock = (project.root / "modelbuild.lock").read_text()
    assert commit in lock and weights in lock
    assert not project.build("--offline", "--locked").ok().built
    return json.loads(project.cli("run", "net", photo, "--json").ok().out)["results"][0]["classes"][0]


def test_a_timm_name_gives_timms_top_class(project, bus):
    best = built_and_run(project, "timm:resnet50.a1_in1k", bus)
    expected = by_timm(timm.create_model("resnet50.a1_in1k", pretrained=True), Image.open(bus))
    assert (best["index"], best["score"]) == (expected.argmax(), pytest.approx(expected.max(), abs=0.01))
    assert "bus" in best["class"]


@pytest.mark.exhaustive
def test_a_hub_name_gives_the_top_class_of_transformers(project, bus):
    name = "google/vit-base-patch16-224"
    best = built_and_run(project, f"hf://{name}", bus)
    (expected,) = transformers.pipeline("image-classification", name)(Image.open(bus), top_k=1)
    assert (best["class"], best["score"]) == (expected["label"], pytest.approx(expected["score"], abs=0.01))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    return tmp_path


@pytest.mark.parametrize(
    ("section", "feed"),
    [
        ("", "{}"),
        ("", "{color: BGR, layout: NHWC, range: [-1, 1]}"),
        ("preprocess: {input: {mean: 0.25}}", "{}"),
    ],
)
def test_own_weights_have_their_own_classes(here, bus, section, feed):
    model = timm.create_model("test_resnet", num_classes=4)
    model.fc.weight.data *= 30
    torch.save(model.state_dict(), "mine.pth")
    source = "source: {timm: {model: test_resnet, weights: mine.pth}}"
    steps = Steps(here, f"{source}\n{section}\ntargets: {{onnx: {{feed: {feed}}}}}")
    if section:
        model.pretrained_cfg["mean"] = [0.25] * 3
    found, expected = steps.predictor("onnx")(Image.open(bus)).prediction, by_timm(model, Image.open(bus))
    np.testing.assert_allclose(np.log(found.scores), np.log(expected[found.classes]), atol=5e-3)


def test_a_misspelt_timm_name_gets_a_hint(here):
    with pytest.raises(BuildError, match=r"no model \"resnett18\"\. Closest: resnet18"):
        Steps(here, "source: {timm: resnett18}").run("export")


TINY = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "image_size": 32}
SEGFORMER = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4}
DPT = {"num_hidden_layers": 4, "backbone_out_indices": [0, 1, 2, 3], "neck_hidden_sizes": [8] * 4}


@pytest.mark.parametrize(
    ("family", "head", "config", "output", "kind"),
    [
        ("Segformer", "ForSemanticSegmentation", SEGFORMER, "logits", "segmentation"),
        ("DPT", "ForDepthEstimation", TINY | DPT | {"fusion_hidden_size": 8}, "predicted_depth", None),
        ("ViT", "Model", TINY | {"num_hidden_layers": 1}, "last_hidden_state", None),
    ],
)
def test_a_saved_model_gives_the_librarys_output(here, bus, family, head, config, output, kind):
    model = getattr(transformers, family + head)(getattr(transformers, f"{family}Config")(**config))
    processor = getattr(transformers, f"{family}ImageProcessor")(size={"height": 32, "width": 32})
    model.save_pretrained("saved"), processor.save_pretrained("saved")
    image = Image.open(bus).resize((32, 32))
    steps = Steps(here, "source: {huggingface: saved}\ntargets: {onnx: {}}")
    actual = steps.graph("onnx").run({"pixel_values": np.asarray(image).transpose(2, 0, 1)[None]})[output]
    expected = by_transformers(model, processor, image)[output].numpy()
    np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())
    steps.run("task")
    assert steps.results["task"].facts.get("task", {}).get("kind") == kind


def test_a_processor_with_bounds_and_no_size_gives_the_least_that_detr_is_trained_at(tmp_path):
    from transformers import DetrImageProcessor

    from modelbuild.sources.huggingface import processor

    DetrImageProcessor().save_pretrained(tmp_path)
    assert processor.read(tmp_path).size == [480, 480]
