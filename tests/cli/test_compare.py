"""`modelbuild compare`, on a manifest and that of a retrained model."""

import copy
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from modelbuild.cli.main import main
from modelbuild.engine.formats import FORMAT

PORTS = {
    "inputs": [{"name": "image", "dtype": "uint8", "shape": [1, 3, 64, 64]}],
    "outputs": [{"name": "y", "dtype": "float32", "shape": [1, 2]}],
}
OLD = PORTS | {
    "format": FORMAT,
    "name": "net",
    "recipe": {},
    "task": {"kind": "classification", "classes": ["cat", "a|<b>"]},
    "accuracy": {"top1": 0.9},
    "artifacts": {"net.onnx": {"size": 1000}},
    "steps": {"dataset": {"facts": {"sha256": "0"}}},
    "targets": {"onnx": PORTS | {"verified": "executed", "accuracy": {"top1": 0.9}, "cost": {"bytes": 1000}}},
}


@pytest.fixture
def new():
    return json.loads(json.dumps(OLD))


@pytest.fixture
def compare(tmp_path, monkeypatch, new):
    monkeypatch.chdir(tmp_path)

    def compare(*options, old=OLD):
        Path("old").mkdir(exist_ok=True)
        Path("old/manifest.json").write_text(json.dumps(old))
        Path("new.json").write_text(json.dumps(new))
        return CliRunner().invoke(main, ["compare", "old", "new.json", *options])

    return compare


def test_equal_builds_show_only_their_accuracy(compare):
    assert "Unchanged: interface, classes, size, cost." in compare().stdout


def test_each_change_is_in_its_group(compare, new):
    new["task"]["classes"].reverse()
    new["steps"]["dataset"]["facts"]["sha256"] = "1"
    new["targets"]["onnx"] |= {"accuracy": {"top1": 0.875}, "cost": {"bytes": 1500}}
    new["targets"]["onnx"]["inputs"][0]["color"] = "BGR"
    new["targets"]["ncnn"] = copy.deepcopy(new["targets"]["onnx"])
    found = json.loads(compare("--json").stdout)
    assert [(one["of"], one["name"]) for one in found["interface"]] == [
        ("onnx", "inputs"),
        ("ncnn", "target"),
    ]
    assert found["size"] == [{"of": "onnx", "name": "bytes", "old": 1000, "new": 1500}]
    assert "the order differs" in found["warnings"][0] and "different data" in found["warnings"][1]
    text = compare("--markdown").stdout
    assert "| onnx: top-1 | 0.9000 | 0.8750 | -0.0250 |" in text and r"| 0 | cat | a\|\<b\> |" in text


def test_a_manifest_of_the_first_release_can_be_compared(compare, new):
    new["outputs"][0]["shape"] = [1, 3]
    old = {key: value for key, value in OLD.items() if key not in ("targets", "task", "accuracy")}
    assert "y float32[1,3]" in compare(old=old).stdout


@pytest.mark.parametrize("old", [[], {"format": FORMAT}])
def test_another_file_is_one_message(compare, old):
    result = compare(old=old)
    assert result.exit_code == 1 and "old/manifest.json" in result.stderr
