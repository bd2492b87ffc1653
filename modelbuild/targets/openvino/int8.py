"""INT8 for the openvino target, with NNCF."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, require
from modelbuild.api.step import Job, Result, Step
from modelbuild.api.target import Upstream
from modelbuild.check.int8 import ranges, search
from modelbuild.check.int8.layers import Layer
from modelbuild.check.int8.prepare import prepared
from modelbuild.check.int8.search import Quantized
from modelbuild.check.verify.samples import Tensors
from modelbuild.graph import files
from modelbuild.graph.float16 import LARGEST
from modelbuild.targets.openvino import ir
from modelbuild.targets.openvino.model import IrModel

HEAVY = {
    "Convolution",
    "GroupConvolution",
    "ConvolutionBackpropData",
    "GroupConvolutionBackpropData",
    "MatMul",
}
MOVING = {"Concat", "DepthToSpace", "Gather", "Interpolate", "MaxPool", "Pad", "Reshape", "Split"}
MOVING |= {"Slice", "ShuffleChannels", "Squeeze", "StridedSlice", "Transpose", "Unsqueeze", "VariadicSplit"}
"""Operators whose output is on the same steps as their input."""
FUSED = {"Add", "Clamp", "Elu", "Gelu", "HSigmoid", "HSwish", "Multiply", "PRelu", "Relu", "Sigmoid", "Swish"}
"""Operators that run inside the INT8 kernel before them, if their other operands are constant."""
ESTIMATORS = {ranges.EXTREMES: "MINMAX", ranges.LEAST_ERROR: "HISTOGRAM", ranges.USUAL: "MEDIAN_MINMAX"}
ROUGH_SAMPLES = 16


def step(upstream: Upstream, min_snr: float | None) -> Step:
    return Step(
        "openvino",
        run,
        ("targets", "openvino"),
        options={"min_snr": min_snr},
        inputs=search.inputs(upstream, "openvino"),
        tools=("onnx", "onnxruntime", "onnxsim", "openvino", "nncf"),
        publish=("*",),
    )


def run(job: Job) -> Result:
    require("nncf", "nncf")
    import openvino as ov

    source = files.save(prepared(files.load(job.inputs["model"])), job.scratch / "source").parent
    # Through a file, which settles the names that OpenVINO makes up.
    ir.save(_selecting(ir.convert(source, job.scratch)), job.scratch / "float.xml")
    model = ov.Core().read_model(job.scratch / "float.xml")
    layers = [_layer(node, sources) for node, sources in _float_nodes(model)]
    calibration = _Calibration(job)

    def quantize(
        kept: list[Layer], folder: Path, method: str = ranges.EXTREMES, **settings: bool
    ) -> Quantized:
        quantized = _quantized(model, calibration, kept, ESTIMATORS[method], **settings)
        in_int8 = _in_int8(quantized) - {layer.name for layer in kept}
        _halve(quantized, {layer.name for layer in kept if layer.heavy})
        ir.save(quantized, xml := folder / "model.xml")
        return Quantized(IrModel(xml), [layer for layer in layers if layer.name not in in_int8])

    variants = {search.SEVEN_BITS: partial(quantize, seven_bits=True)}
    return search.deliver(job, layers, quantize, variants, partial(quantize, is_rough=True))


def _selecting(model: Any) -> Any:
    """With a Select for each cast of booleans, which the CPU plugin takes for a dequantization."""
    from openvino import opset13, utils

    for node in model.get_ops():
        if node.get_type_name() == "Convert" and node.get_input_element_type(0).get_type_name() == "boolean":
            ends = (opset13.constant(value, node.get_element_type()) for value in (1, 0))
            utils.replace_node(node, opset13.select(node.input_value(0), *ends, name=node.friendly_name))
    return model


def _halve(model: Any, names: set[str]) -> None:
    """Store these layers' weights as float16, which OpenVINO's own compression skips in a quantized model."""
    from openvino import opset13

    for node in (node for node in model.get_ops() if node.friendly_name in names):
        weights = node.input_value(1).get_node()
        if weights.get_type_name() == "Constant" and abs(weights.data).max() <= LARGEST:
            half = opset13.constant(weights.data.astype("float16"))
            node.input(1).replace_source_output(opset13.convert(half, weights.get_element_type()).output(0))


def _layer(node: Any, sources: list[Any]) -> Layer:
    name, kind = node.friendly_name, node.get_type_name()
    operands = (value.get_node() for value in node.input_values() if value.element_type.is_real())
    constants = [each.data for each in operands if each.get_type_name() == "Constant"]
    return Layer(
        name,
        kind,
        tuple(source.friendly_name for source in sources),
        (name,),
        kind in HEAVY,
        sum(each.size for each in constants),
        min((float(each.min(initial=0)) for each in constants), default=0),
    )


@dataclass(frozen=True)
class _Calibration:
    """NNCF may go through the samples more than once."""

    job: Job

    def __iter__(self) -> Iterator[Tensors]:
        return ranges.calibration(self.job)


def _quantized(
    model: Any,
    calibration: _Calibration,
    kept: list[Layer],
    estimator: str,
    seven_bits: bool = False,
    is_rough: bool = False,
) -> Any:
    import nncf
    from nncf.quantization.range_estimator import RangeEstimatorParametersSet

    parameters = nncf.AdvancedQuantizationParameters(
        # Its default, the mean of each sample's extremes, clips: that costs ResNet-18 about 3 dB.
        activations_range_estimator_params=getattr(RangeEstimatorParametersSet, estimator),
        overflow_fix=nncf.OverflowFix.ENABLE if seven_bits else nncf.OverflowFix.FIRST_LAYER,
    )
    try:
        return nncf.quantize(
            model,
            nncf.Dataset(calibration),
            subset_size=sum(1 for _ in islice(calibration, ROUGH_SAMPLES if is_rough else None)),
            ignored_scope=nncf.IgnoredScope(names=[layer.name for layer in kept], validate=False),
            advanced_parameters=parameters,
        )
    except Exception as error:  # its errors share no base class
        raise BuildError(f"NNCF cannot quantize the model: {ir.cause(error)}") from None


def _float_nodes(model: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Each node that computes floats from the inputs, with the nodes that give it such floats."""
    varying = {node.name for node in model.get_parameters()}
    for node in model.get_ordered_ops():
        operands = [value for value in node.input_values() if value.get_node().name in varying]
        if operands and node.get_type_name() not in ("Result", "ShapeOf"):
            varying.add(node.name)
            if any(output.element_type.is_real() for output in node.outputs()):
                yield node, [value.get_node() for value in operands if value.element_type.is_real()]


def _in_int8(model: Any) -> set[str]:
    """The nodes that read only quantized tensors, and those that are fused into them."""
    on_steps: set[str] = set()
    in_int8: set[str] = set()
    for node, sources in _float_nodes(model):
        name, kind, reads = node.friendly_name, node.get_type_name(), {each.friendly_name for each in sources}
        if kind == "FakeQuantize":
            on_steps.add(name)
        elif reads and reads <= on_steps:
            in_int8.add(name)
            on_steps.update([name] if kind in MOVING else [])
        elif kind in FUSED and len(reads) == 1 and reads <= in_int8:
            in_int8.add(name)
    return in_int8
