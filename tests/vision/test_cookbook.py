"""Each job in docs/cookbook.md, as it is written."""

import runpy
import shlex
import shutil

import pytest

pytest.importorskip("ultralytics")

import numpy as np
import torch
from markdown_it import MarkdownIt
from PIL import Image
from projects import REPOSITORY
from vision import seeded_yolos

pytestmark = pytest.mark.slow


def blocks(page, language):
    tokens = MarkdownIt().parse((REPOSITORY / "docs" / page).read_text(encoding="utf-8"))
    return [token.content for token in tokens if token.info == language]


def add_parts(project):
    """Two classes, and a network that is trained to tell them apart."""
    random = np.random.default_rng(0)
    pixels = random.integers(60, 120, (16, 64, 64, 3), "uint8")
    pixels[8:, 20:44] = 250
    for number, image in enumerate(pixels):
        file = project.write(f"recipes/parts/{['good', 'scratched'][number // 8]}/{number}.jpg", b"")
        Image.fromarray(image).save(file, quality=95)
    torch.manual_seed(0)
    net = runpy.run_path(project.write("recipes/net.py", *blocks("tutorial.md", "python")))["classifier"](2)
    images, optimizer = (
        torch.tensor(pixels).permute(0, 3, 1, 2) / 255,
        torch.optim.Adam(net.parameters(), 0.01),
    )

    def train():
        for _ in range(40):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(net.train()(images), torch.arange(16) // 8).backward()
            optimizer.step()
        torch.save(net.state_dict(), project.root / "recipes/net.pt")

    train()
    torch.onnx.export(
        net.eval(), images[:1], project.root / "recipes/net.onnx", input_names=["image"], dynamo=False
    )
    return train


def test_each_job_works(project, bus):
    shutil.copy(bus, project.root / "photo.jpg")
    seeded_yolos.save("yolo11n", project.root / "recipes/best.pt", Image.open(bus))
    retrain = add_parts(project)
    for recipe in blocks("cookbook.md", "yaml"):
        project.write(recipe.split()[1], recipe)

    def run(script):
        return [project.run(*shlex.split(line)).ok().out for line in script.splitlines()][-1]

    oak, pi, phone, chips, retrained = blocks("cookbook.md", "sh")
    run(oak)
    assert Image.open(project.root / "boxes.png").size == Image.open(bus).size
    assert "minibus" in run(pi)
    run(phone)
    assert project.manifest("phone")["targets"]["tflite"]["accuracy"]["top1"] == 1
    run(chips)
    assert project.manifest("chips")["targets"].keys() == {"openvino", "myriad", "ncnn"}
    shutil.copytree(project.root / "artifacts/phone", project.root / "released")
    retrain()
    assert "top" in run(retrained).lower()
