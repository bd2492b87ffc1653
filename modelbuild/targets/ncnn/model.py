"""A .param file and the .bin beside it, run by ncnn."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

from modelbuild.api.description import Description, Node, TensorInfo
from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.model import Model, Tensors
from modelbuild.api.port import Port
from modelbuild.api.trace import CONSTANT, INPUT, Tensor, Trace
from modelbuild.engine.toolchains.serve import Server
from modelbuild.targets.ncnn import param

KINDS = {"Input": INPUT, "MemoryData": CONSTANT, "Permute": "Transpose", "Split": "Identity"}
"""In a trace, the layers that only hold or move values go by the names that all formats share."""


class NcnnModel(Model):
    """It computes in float32, whatever the weights are stored in."""

    suffixes = (".param",)
    runtime = "ncnn"
    keeps_rank = False
    toolchains = ("ncnn",)

    def describe(self) -> Description:
        blobs = {
            name: TensorInfo(name, "float32", [*shape] if shape else None, layer.kind == "MemoryData")
            for layer in self._layers
            for name, shape in zip(layer.outputs, layer.shapes(), strict=True)
        }
        read = {name for layer in self._layers for name in layer.inputs}
        if unwritten := sorted(read - set(blobs)):
            raise BuildError(f'{self.path.name} is damaged: no layer writes the blob "{unwritten[0]}".')
        nodes = [
            Node(
                layer.name,
                layer.kind,
                [blobs[name] for name in layer.inputs],
                [blobs[name] for name in layer.outputs],
                {key: value for key, value in layer.parameters.items() if key != param.HINTS},
            )
            for layer in self._layers
        ]
        fed = [name for layer in self._layers if layer.kind == "Input" for name in layer.outputs]
        inputs, outputs = (
            [Port(name, "float32", blobs[name].shape) for name in names]
            for names in (fed, [name for name in blobs if name not in read])
        )
        return Description("ncnn", inputs, outputs, nodes=nodes, records_shapes=False)

    def files(self) -> dict[str, Path]:
        return {path.name: path for path in (self.path, self._weights)}

    def run(self, inputs: Tensors) -> Tensors:
        return self._server(self._unbatched(inputs))

    def run_on_zeros(self) -> None:
        """With ncnn's default options, as users will."""
        zeros = {port.name: np.zeros(port.shape, np.float32) for port in self.inputs}  # type: ignore[arg-type]
        self._serve(defaults=True)(zeros)

    def trace(self, inputs: Tensors) -> Trace:
        blobs = [name for layer in self._layers for name in layer.outputs]
        values = self._serve(blobs=blobs)(self._unbatched(inputs))
        tensors: dict[str, Tensor] = {}
        for layer in self._layers:
            operands = [tensors[name] for name in layer.inputs]
            for name in layer.outputs:
                tensors[name] = Tensor(name, KINDS.get(layer.kind, layer.kind), values[name], operands)
        return Trace(list(tensors.values()), [tensors[port.name] for port in self.outputs])

    def _unbatched(self, inputs: Tensors) -> Tensors:
        """pnnx's own files record no shapes. There, a first axis of 1 is the batch."""
        unknown = {port.name for port in self.inputs if port.shape is None}
        return {
            name: value[0] if name in unknown and value.ndim > 1 and len(value) == 1 else value
            for name, value in inputs.items()
        }

    @property
    def _weights(self) -> Path:
        return self.path.with_suffix(".bin")

    @cached_property
    def _layers(self) -> list[param.Layer]:
        return param.read(self.path)

    @cached_property
    def _server(self) -> Server:
        return self._serve()

    def _serve(self, **options: Any) -> Server:
        if not self._weights.is_file():
            raise BuildError(f"{self.path.name} needs its weights beside it, in {self._weights.name}.")
        return Server("ncnn", "runtime", {"param": self.path, "bin": self._weights, **options})
