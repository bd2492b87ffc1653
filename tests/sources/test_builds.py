"""Torch and hub sources through the real `doit`: equal bytes anywhere, and what is locked."""

import hashlib
import json
import subprocess

import numpy as np
import onnxruntime
import pytest
import torch
from projects import Project

pytestmark = pytest.mark.slow

NET = """
from torch import nn

def make():
    layers = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 2, 1)
    return nn.Sequential(*layers)
"""
RECIPE = """
matrix: {exporter: [torchscript, dynamo]}
source:
  torch: {factory: models/net.py:make}
export: {opset: 11, exporter: $exporter, inputs: {image: {shape: [1, 3, 8, 12]}}}
surgery: [simplify]
preprocess:
  image: {feed: {color: BGR, dtype: uint8}, model: {color: RGB}, divide: 255, mean: [0.4, 0.5, 0.6]}
targets: {onnx: , openvino: , myriad: }
"""
HUBCONF = """
import torch
from models.scale import FACTOR

dependencies = ["torch"]

def net():
    layer = torch.nn.Linear(1, 1, bias=False)
    layer.load_state_dict(torch.hub.load_state_dict_from_url("URL/weights.pt"))
    layer.weight.data *= FACTOR
    return layer
"""


def test_two_folders_give_equal_bytes_and_a_comment_redoes_only_the_export(tmp_path):
    here, there = Project(tmp_path / "plain"), Project(tmp_path / "mes modèles" / "été 2")
    for project in (here, there):
        project.write("recipes/models/net.py", NET)
        project.write("recipes/net.yaml", RECIPE)
    here.env = {"PYTHONHASHSEED": "1", "TZ": "UTC"}
    there.env = {"PYTHONHASHSEED": "2", "TZ": "Asia/Kathmandu"}
    here.build("-n", "1", umask=0o022).ok()
    there.build("-n", "2", umask=0o077).ok()
    ours, theirs = here.artifacts(), there.artifacts()
    assert {"net-torchscript/net-torchscript.blob", "net-dynamo/net-dynamo.blob"} < ours.keys()
    assert [name for name in ours | theirs if ours.get(name) != theirs.get(name)] == []
    assert [name for name, content in ours.items() if bytes(tmp_path) in content] == []

    here.edit("recipes/models/net.py", "def make", "# A comment.\ndef make")
    assert here.build("net-torchscript").ok().built == {"net-torchscript:export"}


def commit(hub, factor):
    def git(*words):
        who = ("-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
        return subprocess.check_output(["git", *who, *words], cwd=hub, text=True).strip()

    (hub / "models/scale.py").write_text(f"FACTOR = {factor}\n")
    git("init", "--quiet")
    git("checkout", "--quiet", "-B", "torchhub")
    git("add", ".")
    git("commit", "--quiet", "-m", "Scale")
    return git("rev-parse", "HEAD")


def test_a_hub_branch_and_what_its_code_downloads_are_locked(project, web, tmp_path):
    def publish(weight):
        torch.save({"weight": torch.tensor([[weight]])}, web.folder / "weights.pt")
        return hashlib.sha256((web.folder / "weights.pt").read_bytes()).hexdigest()

    def locked():
        lock = json.loads((project.root / "modelbuild.lock").read_bytes())
        return set(lock["recipes"]["net"]["sources"].values())

    def factor():
        session = onnxruntime.InferenceSession(project.artifact("net", "net.onnx"))
        return session.run(None, {"x": np.ones((1, 1), np.float32)})[0].item()

    (hub := tmp_path / "hub").joinpath("models").mkdir(parents=True)
    (hub / "hubconf.py").write_text(HUBCONF.replace("URL", web.url))
    project.write("models/__init__.py", "raise RuntimeError('the project hides the hub')")
    source = f"source: {{hub: {{repo: '{hub.as_uri()}#torchhub', model: net}}}}\n"
    project.write("recipes/net.yaml", source + "export: {inputs: {x: {shape: [1, 1]}}}\ntargets: {onnx: }")
    first = {commit(hub, 2), publish(3.0)}
    project.cli("lock").ok()
    assert locked() == first

    # The branch moves, and a clone with an empty store builds what was locked.
    second = commit(hub, 5)
    project.env = {"MODELBUILD_CACHE": str(tmp_path / "empty")}
    project.build("--locked").ok()
    assert factor() == 6

    second = {second, publish(7.0)}
    project.cli("lock", "--update").ok()
    assert locked() == second
    assert not project.build("--locked", "--offline").ok().built
    assert factor() == 35
