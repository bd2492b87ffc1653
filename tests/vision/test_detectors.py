"""torchvision's detectors with their own post-processing, on a backbone of one layer."""

import numpy as np
import pytest
from vision.steps import Steps

from modelbuild.graph.run import Session
from modelbuild.targets.tflite import litert

pytest.importorskip("torchvision")

NETWORKS = """
import torch
from torchvision.models import detection
from torchvision.models.detection import anchor_utils
from torchvision.ops import DeformConv2d

def make(kind, anchors, **options):
    backbone = torch.nn.Conv2d(3, 32, 8, 8)
    backbone.out_channels = 32
    generator = anchor_utils.AnchorGenerator(((8,),), (anchors,))
    model = kind(backbone, 3, min_size=32, max_size=32, anchor_generator=generator, **options)
    for layer in model.head.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    return model

def retinanet():
    return make(detection.RetinaNet, (0.5, 1.0), score_thresh=0.03)

def fcos():
    return make(detection.FCOS, (1.0,), score_thresh=0.1)

class Deform(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.offset, self.conv = torch.nn.Conv2d(3, 18, 3), DeformConv2d(3, 4, 3)

    def forward(self, images):
        return self.conv(images, self.offset(images))
"""
RECIPE = """source: {torch: {factory: "net.py:%s"}}
export: {inputs: {images: {shape: [1, 3, 32, 32]}}}
targets: {tflite: {}}"""


@pytest.mark.parametrize("name", ["retinanet", "fcos"])
def test_the_tflite_file_finds_what_the_graph_finds(tmp_path, name):
    (tmp_path / "net.py").write_text(NETWORKS)
    steps = Steps(tmp_path, RECIPE % name)
    actual, expected = litert.Interpreter(steps.run("tflite") / "model.tflite"), Session(steps.run("export"))
    counts, random = set(), np.random.default_rng(0)
    for contrast in np.linspace(0, 1, 12):
        inputs = {"images": np.float32(0.45 + contrast * random.normal(size=(1, 3, 32, 32)))}
        found, wanted = actual(inputs), expected(inputs)
        counts.add(len(wanted["output_0"]))
        for output, value in wanted.items():
            np.testing.assert_allclose(found[output], value, 0, 1e-3, strict=True)
    assert len(counts) > 2


def test_a_deformable_convolution_takes_the_opset_that_has_it(tmp_path):
    (tmp_path / "net.py").write_text(NETWORKS)
    steps = Steps(tmp_path, RECIPE.replace("export: {", "export: {exporter: dynamo, ") % "Deform")
    steps.run("export")
    assert steps.results["export"].summary.startswith("opset 19")
