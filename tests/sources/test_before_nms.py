"""A detector that fails at its NMS says where to cut, and that line builds."""

import shutil

import numpy as np
import pytest

from modelbuild.graph.run import Session

pytestmark = pytest.mark.slow

DETECTOR = """
import torch

class Suppress(torch.autograd.Function):
    @staticmethod
    def forward(_, boxes, scores):
        return torch.zeros(2, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(g, boxes, scores):
        return g.op("NonMaxSuppression", boxes, scores, g.op("Constant", value_t=torch.tensor([5])))

class Detector(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.boxes, self.scores = torch.nn.Linear(8, 4), torch.nn.Linear(8, 2)

    def forward(self, x):
        return Suppress.apply(self.boxes(x).exp(), self.scores(x).sigmoid().transpose(1, 2))
"""
RECIPE = """source: {torch: {factory: net.py:Detector}}
export: {inputs: {x: {shape: [1, 9, 8]}}}
targets: {onnx: {}}
"""


def extract_line(run):
    (line,) = (line.strip() for line in run.fails("(NMS)").out.splitlines() if "- extract:" in line)
    return f"surgery:\n  {line}\n"


def test_an_export_that_is_wrong_only_in_its_nms(project):
    project.write("recipes/net.py", DETECTOR)
    project.write("recipes/net.yaml", RECIPE)
    project.write("recipes/net.yaml", RECIPE + extract_line(project.doit("build")))
    project.doit("build").ok()
    outputs = Session(project.root / "artifacts/net/net.onnx")({"x": np.zeros((1, 9, 8), np.float32)})
    assert sorted(value.shape for value in outputs.values()) == [(1, 2, 9), (1, 9, 4)]


def test_a_blob_of_a_detector_with_padded_outputs(project, shared):
    shutil.copy(shared / "cases/reports/nms_to_blob/ssd_regular.tflite", project.root / "recipes")
    recipe = "source: {tflite: ssd_regular.tflite}\ntargets: {myriad: {}}\n"
    project.write("recipes/net.yaml", recipe)
    project.write("recipes/net.yaml", recipe + extract_line(project.doit("build")))
    project.doit("build").ok()
