"""Right exports that a plain comparison refuses: rows among near ties, and rounding that is magnified."""

import pytest
from vision.steps import Steps

pytest.importorskip("torchvision")
pytest.importorskip("ultralytics")

NETWORKS = """
import torch

def ssdlite():
    from torchvision.models import detection
    return detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=4)

class Yolo(torch.nn.Module):
    def __init__(self):
        from ultralytics.nn.tasks import DetectionModel
        super().__init__()
        self.model = DetectionModel("yolo11n.yaml", verbose=False)
        for layer in self.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
        self.model.train()(torch.rand(2, 3, 128, 128))

    def forward(self, images):
        return self.model(images)[0]
"""
RECIPE = """source: {torch: {factory: "net.py:%s"}}
export: {inputs: {images: {shape: [1, 3, 128, 128]}}, exporter: torchscript}
targets: {onnx: {}}"""


@pytest.mark.parametrize("name", ["ssdlite", "Yolo"])
def test_a_seeded_detector_is_exported(tmp_path, name):
    (tmp_path / "net.py").write_text(NETWORKS)
    steps = Steps(tmp_path, RECIPE % name)
    steps.run("onnx")
    figures = steps.results["export"].verification
    assert figures["error"] <= figures["tolerance"] < 1e-2
