"""A .tflite file that Vela has compiled. It can be read here, but only an Ethos-U runs it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from modelbuild.api.description import Description
from modelbuild.api.errors import Unsupported
from modelbuild.api.lazy import np
from modelbuild.api.model import Model, Tensors
from modelbuild.api.trace import Grid
from modelbuild.targets.tflite import describe, litert

NPU = "ethos-u"
"""The custom operator that holds a command stream."""


class VelaModel(Model):
    suffixes = (".vela.tflite", "_vela.tflite")

    def describe(self) -> Description:
        return replace(describe.describe(self.path), kind="ethos_u")

    def run(self, inputs: Tensors) -> Tensors:
        raise Unsupported(f"Only an Ethos-U can run {self.path.name}.")

    @cached_property
    def grids(self) -> Mapping[str, Grid]:
        from modelbuild.targets.tflite.flatbuffer import Flatbuffer

        file, grids = Flatbuffer(litert.read(self.path)), {}
        for index in filter(file.is_quantized, (*file.graph.inputs, *file.graph.outputs)):
            steps, like = (
                file.tensors[index].quantization,
                np.empty([0] * len(file.shape(index)), file.dtype(index)),
            )
            grids[file.name(index)] = Grid.of(
                like, np.array(steps.scale), np.array(steps.zeroPoint), steps.quantizedDimension
            )
        return grids
