"""Running a target's steps in this process, which is quicker than a build and uses the same tools."""

import numpy as np
import onnx
import pytest

from modelbuild.api.target import Upstream
from modelbuild.check.reduce import trial
from modelbuild.check.verify import seeded
from modelbuild.check.verify.samples import Sample
from modelbuild.graph.run import Session
from modelbuild.recipe import targets
from modelbuild.targets.myriad.target import MyriadTarget
from modelbuild.targets.openvino.target import OpenvinoTarget


class Plan:
    """A target's steps for one graph. `weights` gives the shapes of seeded initializers."""

    def __init__(
        self,
        root,
        target,
        graph,
        opset=12,
        weights=None,
        feeds=None,
        inputs=None,
        modules=None,
        samples=None,
        tolerance=None,
    ):
        self.model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {graph}')
        random = np.random.default_rng(0)
        for name, value in (weights or {}).items():
            array = random.normal(0, 0.1, value) if isinstance(value, tuple) else value
            self.model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype("float32"), name))
        for node in self.model.graph.node:
            node.doc_string = (modules or {}).get(node.name, "")
        if samples is None:
            samples = [Sample(inputs, Session(self.model)(inputs))] if inputs else seeded.of_model(self.model)
        self.samples = samples
        upstream = Upstream("net", trial.MODEL, trial.SAMPLES, feeds or {}, tolerance)
        self.steps = targets.plan(
            "myriad" if isinstance(target, MyriadTarget) else "openvino", target, upstream
        ).steps
        self.root = root
        self._bench = trial.Bench(root, self.model, self.samples)
        self._results = {}

    def run(self, name):
        for step in trial.leading_to(name, self.steps):
            if step.name not in self._results:
                self._results[step.name] = self._bench.run(step)
        return self._results[name]

    def file(self, step, name):
        self.run(step)
        return self.root / step / name


def _planner(kind, tmp_path_factory):
    def plan(graph, options=None, **settings):
        # The tools must cope with such a folder.
        root = tmp_path_factory.mktemp("é x")
        return Plan(root, kind.model_validate(options or {}), graph, **settings)

    return plan


@pytest.fixture(scope="session")
def myriad(tmp_path_factory):
    return _planner(MyriadTarget, tmp_path_factory)


@pytest.fixture(scope="session")
def openvino(tmp_path_factory):
    return _planner(OpenvinoTarget, tmp_path_factory)
