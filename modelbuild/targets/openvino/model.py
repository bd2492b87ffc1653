"""An OpenVINO IR, run by the CPU plugin, which computes in float32 whatever the weights' type."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from modelbuild.api.description import Description
from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.model import Model, Tensors
from modelbuild.api.port import Port
from modelbuild.api.trace import CONSTANT, INPUT, Grid, Tensor, Trace
from modelbuild.graph.run import RunError
from modelbuild.targets.openvino import describe, ir

CONFIG = {
    # Left alone, it computes in bfloat16 where the CPU can, and may quantize activations.
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    # Its generated kernels miscompute some correct graphs, such as Swin V2's.
    "SNIPPETS_MODE": "DISABLE",
    # Other steps run beside this one.
    "ENABLE_CPU_PINNING": False,
}


class IrModel(Model):
    """An output is given under all its names. A tensor that has none goes by its layer's."""

    suffixes = (".xml",)
    runtime = "OpenVINO"

    def describe(self) -> Description:
        return describe.describe(self.path)

    def files(self) -> dict[str, Path]:
        return {path.name: path for path in (self.path, self.path.with_suffix(".bin"))}

    @cached_property
    def inputs(self) -> Sequence[Port]:
        return list(map(_port, self.network.inputs))

    @cached_property
    def outputs(self) -> Sequence[Port]:
        return list(map(_port, self.network.outputs))

    def run(self, inputs: Tensors) -> Tensors:
        results = zip(self.network.outputs, self._infer(self._compiled, inputs), strict=True)
        return {name: value for port, value in results for name in sorted(port.names) or [_name(port)]}

    def run_with_defaults(self, inputs: Tensors) -> None:
        self._infer(self._compile(self.network, {}), inputs)

    def trace(self, inputs: Tensors) -> Trace:
        import openvino

        network = self.network
        computed = [
            output
            for node in network.get_ordered_ops()
            for output in node.outputs()
            if output.get_target_inputs() and node.get_type_name() != "Parameter"
        ]
        outputs = [_key(node.input_value(0)) for node in network.get_results()]
        names = {_key(output): _name(output) for output in computed}
        names.update(zip(outputs, map(_name, network.outputs), strict=True))
        wanted = [output for output in computed if _op(output) != CONSTANT]
        exposed = openvino.Model(wanted, network.get_sinks(), network.get_parameters())
        fetched = dict(
            zip(map(_key, wanted), self._infer(self._compile(exposed, CONFIG), inputs), strict=True)
        )
        # The exposed model's results now read the network's tensors too.
        del self.network
        tensors = {
            _key(node.output(0)): Tensor(port.name, INPUT, inputs[port.name])
            for node, port in zip(network.get_parameters(), self.inputs, strict=True)
        }
        for output in computed:
            key, node = _key(output), output.get_node()
            operands = [tensors[_key(source)] for source in node.input_values()]
            data = fetched[key] if key in fetched else node.get_data()
            tensors[key] = Tensor(names[key], _op(output), data, operands, _grid(node, operands))
        return Trace(list(tensors.values()), [tensors[key] for key in outputs])

    @cached_property
    def network(self) -> Any:
        import openvino

        try:
            return openvino.Core().read_model(self.path)
        except RuntimeError as error:
            if not (weights := self.path.with_suffix(".bin")).is_file():
                raise BuildError(
                    f"{self.path.name} keeps its weights in {weights.name}, which is not beside it."
                ) from None
            self.describe()  # which says so if the file is no IR
            raise RunError(f"OpenVINO cannot read {self.path.name}: {ir.cause(error)}") from None

    @cached_property
    def _compiled(self) -> Any:
        return self._compile(self.network, CONFIG)

    def _compile(self, network: Any, config: dict[str, Any]) -> Any:
        import openvino

        try:
            return openvino.Core().compile_model(network, "CPU", config)
        except RuntimeError as error:
            raise RunError(f"OpenVINO cannot load the IR: {ir.cause(error)}") from None

    def _infer(self, compiled: Any, inputs: Tensors) -> tuple[np.ndarray, ...]:
        names = (min(port.names & inputs.keys(), default=_name(port)) for port in self.network.inputs)
        try:
            return compiled([inputs[name] for name in names], share_inputs=False).to_tuple()
        except RuntimeError as error:
            raise RunError(f"OpenVINO cannot run the IR: {ir.cause(error)}") from None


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
