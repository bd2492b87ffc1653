"""INT8 as an ONNX graph: onnxruntime's quantizer, as Q and DQ nodes with a scale for each channel."""

from __future__ import annotations

import copy
import functools
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np, onnx
from modelbuild.api.step import Job, Result, Step
from modelbuild.api.target import Upstream
from modelbuild.check.int8 import float_layers, ranges, search
from modelbuild.check.int8.layers import Layer, front
from modelbuild.check.int8.prepare import prepared
from modelbuild.check.int8.search import Quantized
from modelbuild.graph import files, interface, shapes, tidy, walk
from modelbuild.graph.edit import Editor, constant
from modelbuild.graph.model import OnnxModel, OptimizedOnnxModel
from modelbuild.graph.run import Session

HEAVY = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
Scheme = Literal["cpu", "symmetric", "hexagon", "hexagon16"]
"""`cpu` has unsigned activations. `symmetric` has signed ones with no zero point, and only before heavy
layers, as TensorRT wants. `hexagon` follows the rules of QNN, with activations of 8 or 16 bits."""


def step(name: str, target: str, upstream: Upstream, min_snr: float | None, scheme: Scheme = "cpu") -> Step:
    options = {"min_snr": min_snr, "scheme": scheme}
    tools = ("onnx", "onnxruntime", "onnxsim")
    return Step(name, run, ("targets", target), options, search.inputs(upstream, target), tools)


def run(job: Job) -> Result:
    model = _normalized(files.load(job.inputs["model"]))
    values = (*model.graph.input, *model.graph.value_info, *model.graph.output)
    floats = {value.name for value in values if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    floats -= {tensor.name for tensor in model.graph.initializer}
    nodes = [
        node
        for node in model.graph.node
        if floats.intersection(node.output) and node.op_type not in ("Constant", "DequantizeLinear")
    ]
    if not nodes:
        raise BuildError("the model computes nothing in float32, so there is nothing to quantize.")
    measured = functools.cache(functools.partial(_ranges, model, floats, job))
    layers = _layers(model, nodes, measured(ranges.EXTREMES))
    # onnxruntime would round the image again after each step of its preprocessing, and gain no speed.
    scheme = job.options["scheme"]
    has_front = any(layer.heavy for layer in layers) and not scheme.startswith("hexagon")
    first = front(layers) if has_front else []
    settings = _settings(scheme, model, first)

    def quantize(kept: list[Layer], folder: Path, method: str = ranges.EXTREMES, bits: int = 8) -> Quantized:
        kept = [*first, *kept]
        quantized = _quantized(model, measured(method), kept, settings | {"reduce_range": bits == 7})
        in_float = _in_float(quantized, layers, kept, settings)
        if scheme != "cpu":
            return Quantized(OnnxModel(files.save(quantized, folder)), in_float)
        float_layers.settle(quantized, {layer.name for layer in kept if layer.heavy})
        return Quantized(OptimizedOnnxModel(files.save(quantized, folder)), in_float)

    variants = {search.SEVEN_BITS: functools.partial(quantize, bits=7)} if scheme == "cpu" else {}
    result = search.deliver(job, layers, quantize, variants)
    return replace(result, facts=result.facts | interface.describe(model))


def _layers(model: onnx.ModelProto, nodes: list[onnx.NodeProto], measured: ranges.Ranges) -> list[Layer]:
    sizes, lows = {}, {name: low for name, (low, _) in measured.items()}
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            value = onnx.numpy_helper.to_array(tensor)
            sizes[tensor.name], lows[tensor.name] = value.size, float(value.min(initial=0))
    return [
        Layer(
            node.name,
            node.op_type,
            tuple(walk.reads(node)),
            tuple(node.output),
            node.op_type in HEAVY,
            sum(sizes.get(name, 0) for name in node.input),
            min(lows.get(name, 0) for name in (*node.input, *node.output)),
        )
        for node in nodes
    ]


def _normalized(model: onnx.ModelProto) -> onnx.ModelProto:
    """The quantizer knows weights only as initializers, and nodes only by name."""
    editor = Editor(prepared(model))
    seen = {""}
    for node in editor.graph.nodes:
        if node.name in seen:
            node.name = editor.unique(node.name or node.op)
        seen.add(node.name)
        if node.op == "Constant" and node.outputs[0] not in editor.graph.outputs:
            node.outputs[0].to_constant(constant(node.outputs[0]))
            node.outputs.clear()
    model = editor.model()
    shapes.infer(model)
    return model


def _ranges(model: onnx.ModelProto, floats: set[str], job: Job, method: str) -> ranges.Ranges:
    probe = copy.deepcopy(model)
    probe.graph.ClearField("output")
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(floats))
    session = Session(probe)
    return ranges.measure(lambda inputs: session(inputs).items(), job, method)


def _quantizable() -> set[str]:
    from onnxruntime.quantization import registry

    return {*registry.QLinearOpsRegistry, *registry.QDQRegistry}


def _quantized(
    model: onnx.ModelProto, measured: ranges.Ranges, kept: list[Layer], settings: dict[str, Any]
) -> onnx.ModelProto:
    # Not quantize_static: its calibration holds something of every sample until the last.
    from onnxruntime import quantization
    from onnxruntime.quantization.calibrate import TensorsData

    extremes: Any = {
        name: tuple(np.array([end], np.float32) for end in ends) for name, ends in measured.items()
    }
    quantizer = quantization.QDQQuantizer(
        copy.deepcopy(model),
        per_channel=True,
        tensors_range=TensorsData(quantization.CalibrationMethod.MinMax, extremes),
        nodes_to_quantize=[],
        nodes_to_exclude=[layer.name for layer in kept],
        **copy.deepcopy(settings),
    )
    try:
        quantized = quantizer.quantize_model()
    except (ValueError, RuntimeError) as error:
        raise BuildError(f"onnxruntime cannot quantize the model: {str(error)[:600]}") from None
    tidy.tidy(quantized)
    return quantized


def _settings(scheme: Scheme, model: onnx.ModelProto, first: list[Layer]) -> dict[str, Any]:
    from onnxruntime.quantization import QuantType

    activations, operators = QuantType.QUInt8, _quantizable()
    extra: dict[str, Any]
    if scheme == "cpu":
        extra = {"TensorQuantOverrides": _unsigned_first_weights(model, first)}
    elif scheme == "symmetric":
        activations, operators = QuantType.QInt8, HEAVY
        extra = {
            "ActivationSymmetric": True,
            "QuantizeBias": False,
            "OpTypesToExcludeOutputQuantization": sorted(HEAVY),
        }
    else:
        from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

        activations = QuantType.QUInt16 if scheme == "hexagon16" else activations
        config = get_qnn_qdq_config(
            copy.deepcopy(model),
            None,
            activation_type=activations,
            weight_type=QuantType.QInt8,
            per_channel=True,
        )
        operators, extra = set(config.op_types_to_quantize), config.extra_options
    return {
        "weight_qType": QuantType.QInt8,
        "activation_qType": activations,
        "op_types_to_quantize": sorted(operators),
        "extra_options": extra,
    }


def _unsigned_first_weights(model: onnx.ModelProto, first: list[Layer]) -> dict[str, Any]:
    """On x86 without VNNI, the products of unsigned and signed bytes saturate.

    An image is large everywhere, so the first convolution would lose most: 2 dB of ResNet-18's.
    """
    from onnxruntime.quantization import QuantType

    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    images = {value.name for value in model.graph.input}.union(*(layer.writes for layer in first))
    overrides = {}
    for node in model.graph.node:
        if node.op_type == "Conv" and node.input[0] in images and node.input[1] in constants:
            weights = np.abs(onnx.numpy_helper.to_array(constants[node.input[1]]))
            # A dead channel's scale would be so small that its bias overflows int32.
            limits = np.maximum(weights.reshape(len(weights), -1).max(1), weights.max() * 1e-4)
            overrides[node.input[1]] = [
                {"quant_type": QuantType.QUInt8, "symmetric": True, "axis": 0, "rmin": -limit, "rmax": limit}
                for limit in limits
            ]
    return overrides


def _in_float(
    model: onnx.ModelProto, layers: list[Layer], kept: list[Layer], settings: dict[str, Any]
) -> list[Layer]:
    """A node runs in INT8 if the runtime can fuse it with the DequantizeLinear that feeds it."""
    dequantized = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    fusable, excluded = settings["op_types_to_quantize"], {layer.name for layer in kept}
    in_float = {
        node.name
        for node in model.graph.node
        if node.op_type not in fusable or node.name in excluded or dequantized.isdisjoint(node.input)
    }
    return [layer for layer in layers if layer.name in in_float]
