"""Running steps in this process, which is quicker than a build and uses the same tools."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from modelbuild.api.step import Job, Output, Result
from modelbuild.api.target import Upstream
from modelbuild.check.verify import samples, seeded
from modelbuild.engine import plugins
from modelbuild.graph import files, interface
from modelbuild.graph.run import Session
from modelbuild.recipe import targets

UPSTREAM = Upstream("net", Output("model"), Output("reference"), {}, None, Output("calibration"))


@dataclass
class Built:
    result: Result
    folder: Path

    @property
    def content(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}


def run_step(step, inputs, out):
    out.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        return Built(step.function(Job(step.options, inputs, out, Path(scratch))), out)


class Network:
    """A model, with seeded samples to verify and to calibrate on."""

    def __init__(self, root, model, calibration=16):
        self.root, self.model = root, model
        self.samples = seeded.of_model(model)
        shapes = {name: value.shape for name, value in self.samples[0].inputs.items()}
        drawn = (seeded.draw(interface.inputs(model), shapes, seed, {}) for seed in range(2, 2 + calibration))
        files.save(model, root / "model")
        for name, each in (("reference", self.samples), ("calibration", map(samples.Sample, drawn))):
            (root / name).mkdir()
            samples.save(each, root / name)

    def expected(self, inputs):
        return Session(self.model)(inputs)

    def build(self, steps):
        folders = {name: self.root / name for name in ("model", "reference", "calibration")}
        parent = Path(tempfile.mkdtemp(dir=self.root))
        for step in steps:
            inputs = {label: folders[source.step] for label, source in step.inputs.items()}
            built = run_step(step, inputs, parent / step.name)
            folders[step.name] = built.folder
        return built

    def target(self, kind, **options):
        return self.build(targets.plan(kind, plugins.load("targets", kind)(**options), UPSTREAM).steps)

    def tflite(self, **options):
        return self.target("tflite", **options)

    def int8(self, target, min_snr=None):
        return self.target(target, precision="int8", min_snr=min_snr)


@pytest.fixture
def network(tmp_path_factory):
    def make(graph, opset=13, calibration=16, **weights):
        """Each of `weights` is an array, or the shape of a seeded one."""
        model = graph
        if isinstance(graph, str):
            model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {graph}')
        random = np.random.default_rng(0)
        for name, value in weights.items():
            array = random.normal(0, 0.1, value) if isinstance(value, tuple) else value
            model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype("float32"), name))
        return Network(tmp_path_factory.mktemp("é x"), model, calibration)

    return make


@pytest.fixture
def source(tmp_path_factory):
    def convert(step, path):
        step = replace(step, options={**step.options, "tolerance": None})  # as the planner does
        return run_step(step, {"model": path}, tmp_path_factory.mktemp("é x") / "source")

    return convert
