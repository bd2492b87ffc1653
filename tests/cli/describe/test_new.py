import re
import shutil
import tarfile

import pytest
import torch
import yaml

from modelbuild.cli.builds.results import recipe_of

NETWORK = """<ir_version: 8, opset_import: ["" : 13]>
net (float[N,3,4,6] "on", float[2] "0") => (float[N,3,4,6] y) {
    [mean] m = ReduceMean<keepdims=0>("0")
    [shift] y = Add("on", m)
}"""


@pytest.fixture
def drafted(project, cli, monkeypatch):
    project.onnx("my models/né: 1.onnx", NETWORK)
    monkeypatch.chdir(project.root)
    assert cli("new", "net", "--from", "my models/né: 1.onnx").exit_code == 0
    return project.root / "recipes/net.yaml"


def test_a_draft_builds_as_it_is_and_guesses_nothing(project, drafted):
    text = drafted.read_text(encoding="utf-8")
    assert text.startswith("# yaml-language-server: $schema=../modelbuild.schema.json\n")
    assert "on float32[N,3,4,6]" in text
    assert yaml.safe_load(text) == {"source": {"onnx": "../my models/né: 1.onnx"}, "targets": {"onnx": {}}}
    project.build("net").ok()


def test_its_comments_are_settings_once_they_are_answered(project, drafted):
    text = re.sub(
        r"(?m)^# (?!yaml-|verify|  (openvino|myriad|tflite))", "", drafted.read_text(encoding="utf-8")
    )
    drafted.write_text(text, encoding="utf-8")
    project.build("net").fails("recipes/net.yaml:")
    answers = {"[?,": "[2,", "color: '?'": "color: RGB", "layout: '?'": "layout: NHWC", "'?'": "2"}
    for question, answer in answers.items():
        text = text.replace(question, answer)
    drafted.write_text(text, encoding="utf-8")
    project.build("net").ok()
    assert project.manifest("net")["inputs"][0].items() >= {"dtype": "uint8", "shape": [2, 4, 6, 3]}.items()


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("net", "my models/né: 1.onnx", "recipes/net.yaml is there already"),
        ("../out", "my models/né: 1.onnx", "cannot hold '/'"),
        ("list", "my models/né: 1.onnx", "reserved"),
        ("other", "best.pt", "source.torch"),
        ("other", "lfs.onnx", "Git LFS pointer"),
    ],
)
def test_a_mistake_writes_nothing(project, drafted, cli, name, source, words):
    torch.save({"weight": torch.ones(1)}, project.root / "best.pt")
    project.write("lfs.onnx", "version https://git-lfs.github.com/spec/v1")
    before = drafted.read_bytes()
    assert words in cli("new", name, "--from", source).stderr
    assert list(project.root.rglob("*.yaml")) == [drafted]
    assert drafted.read_bytes() == before


def test_tensorflow_and_tflite_drafts_are_valid(project, cli, monkeypatch, inception, saved_model):
    shutil.copytree(inception, project.root / "in")
    shutil.copytree(saved_model, project.root / "saved")
    monkeypatch.chdir(project.root)
    sources = {"a": "in/inception_fq.pb", "b": "in/inception_uint8.tflite", "c": "saved/saved_model.pb"}
    for name, source in sources.items():
        assert cli("new", name, "--from", source).exit_code == 0
    found = [
        yaml.safe_load((project.root / f"recipes/{name}.yaml").read_bytes())["source"] for name in sources
    ]
    assert found == [
        {
            "tensorflow": {
                "graph": "../in/inception_fq.pb",
                "inputs": ["input:0"],
                "outputs": ["Predictions:0"],
            }
        },
        {"tflite": "../in/inception_uint8.tflite"},
        {"tensorflow": {"graph": "../saved"}},
    ]
    assert all(recipe_of(name).targets.onnx for name in sources)


def test_a_model_zoo_archive_is_drafted_from_its_model(project, drafted, cli):
    with tarfile.open("zoo.tar.gz", "w:gz") as archive:
        archive.add("my models/né: 1.onnx", "net/model.onnx")
    assert cli("new", "zoo", "--from", "zoo.tar.gz").exit_code == 0
    assert "on float32[N,3,4,6]" in drafted.with_stem("zoo").read_text(encoding="utf-8")
    project.build("zoo").ok()
