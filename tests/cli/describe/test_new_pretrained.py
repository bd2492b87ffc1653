import zipfile

import pytest
import yaml

from modelbuild.cli.describe import pretrained


@pytest.mark.parametrize(
    ("given", "source"),
    [
        ("timm:resnet50.a1_in1k", {"timm": "resnet50.a1_in1k"}),
        ("hf://timm/resnet50.a1_in1k", {"timm": "resnet50.a1_in1k"}),
        ("hf://facebook/detr-resnet-50", {"huggingface": "facebook/detr-resnet-50"}),
        ("best: 1.pt", {"ultralytics": "../best: 1.pt"}),
        ("saved", {"huggingface": "../saved"}),
        ("other.pt", None),
    ],
)
def test_a_draft_names_the_source(tmp_path, monkeypatch, given, source):
    monkeypatch.chdir(tmp_path)
    for name, module in (("best: 1.pt", "ultralytics.nn.tasks"), ("other.pt", "collections")):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("archive/data.pkl", f"c{module}\n")
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved/config.json").write_text("{}")
    text = pretrained.recipe(given, tmp_path / "recipes")
    assert (text and yaml.safe_load(text)) == (source and {"source": source, "targets": {"onnx": {}}})
