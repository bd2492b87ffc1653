"""Tracing an OpenVINO IR on the CPU plugin, which computes in float32 whatever the weights' type."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from modelbuild.api.errors import BuildError
from modelbuild.api.port import Port
from modelbuild.api.trace import CONSTANT, INPUT, Grid, Input, Tensor, Trace
from modelbuild.graph import files
from modelbuild.graph.run import RunError
from modelbuild.targets.openvino import ir
from modelbuild.targets.openvino.runtime import CONFIG


class IrModel:
    """A tensor that has no name of its own goes by its layer's."""

    def __init__(self, path: Path) -> None:
        import openvino

        core = openvino.Core()
        weights = path.with_suffix(".bin")
        try:
            model = core.read_model(path)
        except RuntimeError:
            if weights.is_file():
                raise files.not_a_model(path, "an OpenVINO IR") from None
            raise BuildError(
                f"{path.name} keeps its weights in {weights.name}, which is not beside it."
            ) from None
        self.inputs = [Input(_port(value)) for value in model.inputs]
        self._fed = [_key(node.output(0)) for node in model.get_parameters()]
        self._outputs = [_key(node.input_value(0)) for node in model.get_results()]
        self._computed = [
            output
            for node in model.get_ordered_ops()
            for output in node.outputs()
            if output.get_target_inputs() and node.get_type_name() != "Parameter"
        ]
        self._names = {_key(output): _name(output) for output in self._computed}
        self._names.update(zip(self._outputs, map(_name, model.outputs), strict=True))
        self._fetched = [output for output in self._computed if _op(output) != CONSTANT]
        try:
            exposed = openvino.Model(self._fetched, model.get_sinks(), model.get_parameters())
            self._compiled = core.compile_model(exposed, "CPU", CONFIG)
        except RuntimeError as error:
            raise RunError(f"OpenVINO cannot load {path.name}: {ir.cause(error)}") from None

    def trace(self, values: Iterable[np.ndarray]) -> Trace:
        values = list(values)
        try:
            results = self._compiled(values).to_tuple()
        except RuntimeError as error:
            raise RunError(f"OpenVINO cannot run the model: {ir.cause(error)}") from None
        fetched = dict(zip(map(_key, self._fetched), results, strict=True))
        tensors = {
            key: Tensor(entry.port.name, INPUT, value)
            for key, entry, value in zip(self._fed, self.inputs, values, strict=True)
        }
        for output in self._computed:
            key, node = _key(output), output.get_node()
            operands = [tensors[_key(source)] for source in node.input_values()]
            data = fetched[key] if key in fetched else node.get_data()
            tensors[key] = Tensor(self._names[key], _op(output), data, operands, _grid(node, operands))
        return Trace(list(tensors.values()), [tensors[key] for key in self._outputs])


def _grid(node: Any, operands: list[Tensor]) -> Grid | None:
    """Activations pass a FakeQuantize. Weights are bytes, converted and multiplied by their scale."""
    if node.get_type_name() == "FakeQuantize":
        low, high = operands[3].values(), operands[4].values()
        top = node.get_attributes()["levels"] - 1
        scale = np.where(high == low, 1, high - low) / top
        return Grid(scale, -low / scale, 0, top)
    if node.get_type_name() == "Multiply" and not any(operand.varies for operand in operands):
        stored = operands[0]
        while stored.operands:
            stored = stored.operands[0]
        if stored.data.dtype.name in ("int8", "uint8"):
            zero_point = stored.values().reshape(operands[0].data.shape) - operands[0].data
            limits = np.iinfo(stored.data.dtype)
            return Grid(operands[1].values(), zero_point, limits.min, limits.max)
    return None


def _key(output: Any) -> tuple[int, int]:
    return output.get_node().get_instance_id(), output.get_index()


def _op(output: Any) -> str:
    op = output.get_node().get_type_name()
    return CONSTANT if op == "Constant" else op


def _name(output: Any) -> str:
    layer = output.get_node().get_friendly_name()
    return min(output.get_names(), default=f"{layer}:{output.get_index()}" if output.get_index() else layer)


def _port(value: Any) -> Port:
    shape = value.get_partial_shape()
    dims = [dim.get_length() if dim.is_static else None for dim in shape] if shape.rank.is_static else None
    return Port(_name(value), value.get_element_type().to_dtype().name, dims)
