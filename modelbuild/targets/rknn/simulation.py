"""What stands in for a .rknn file in predictions and scores. The simulator must build the model again."""

import json
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from modelbuild.api.model import Model, Tensors
from modelbuild.api.port import Port
from modelbuild.api.step import Job
from modelbuild.check.verify.samples import Runner
from modelbuild.targets.rknn import build
from modelbuild.targets.rknn.inputs import Input


class Simulation(Model):
    """Its file is the options of the step `rknn`, which keeps its inputs beside them."""

    verified = "indirect"
    toolchains = (build.TOOLCHAIN,)

    @cached_property
    def inputs(self) -> Sequence[Port]:
        return [Port(each.name, each.dtype, None) for each in self._built[1]]

    def run(self, inputs: Tensors) -> Tensors:
        return self._built[0](inputs)

    @cached_property
    def _built(self) -> tuple[Runner, list[Input]]:
        self._scratch = tempfile.TemporaryDirectory()
        scratch, inputs = Path(self._scratch.name), {path.name: path for path in self.path.parent.iterdir()}
        return build.simulated(Job(json.loads(self.path.read_bytes()), inputs, scratch, scratch))[:2]
