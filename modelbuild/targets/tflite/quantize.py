"""From the float32 .tflite file to fp16 and int8, with ai-edge-quantizer."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelbuild.api.errors import BuildError, listed, require
from modelbuild.api.lazy import np
from modelbuild.api.step import Job, Result
from modelbuild.check.int8 import ranges, search
from modelbuild.check.int8.layers import Layer
from modelbuild.check.int8.search import Quantized
from modelbuild.check.verify.samples import Tensors
from modelbuild.graph.float16 import LARGEST
from modelbuild.targets.tflite import activations, integer, joined_outputs, litert, micro, ports
from modelbuild.targets.tflite.convert import MODEL
from modelbuild.targets.tflite.model import TfliteModel

if TYPE_CHECKING:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

HEAVY = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"}
WEIGHTS = re.compile(r"(.+?)_(conv|depthwise|fc|transpose_conv)_(filter|weights).*")
"""onnx2tf names weights for their node, and may name the node's output for the one after it."""
CONVERSIONS = {"QUANTIZE", "DEQUANTIZE"}
SMALLEST_HALVED = 64
"""Values below which a constant is not worth an operator to widen it. Means and scales stay exact."""


def fp16(job: Job) -> Result:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

    file = Flatbuffer(litert.read(job.inputs["float"] / MODEL))
    _halve(file, file.graph.operators)
    (job.out / MODEL).write_bytes(file.content())
    return Result("fp16")


def _halve(file: Flatbuffer, operators: list[Any]) -> None:
    """Store their constants as float16, each behind a DEQUANTIZE, which LiteRT runs once.

    One that float16 cannot hold stays as it is.
    """
    widening = []
    for index in sorted({index for operator in operators for index in _floats(file, operator)}):
        if not file.is_constant(index):
            continue
        values = file.values(index).reshape(file.tensors[index].shape or ())
        if values.size >= SMALLEST_HALVED and np.abs(values).max() <= LARGEST:
            half = file.add_constant(f"{file.name(index)}/fp16", values.astype(np.float16))
            file.tensors[index].buffer = 0
            widening.append(file.operator("DEQUANTIZE", [half], [index]))
    file.graph.operators[:0] = widening


def int8(job: Job) -> Result:
    require("ai_edge_quantizer", "tflite")
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

    content = litert.read(job.inputs["float"] / MODEL)
    file, interpreter = Flatbuffer(content), litert.Interpreter(content, keep_all=True)
    measured = functools.cache(functools.partial(_ranges, file, interpreter, job))
    layers = {
        position: _layer(file, operator, measured(ranges.EXTREMES))
        for position, operator in enumerate(_computing(file))
        if _floats(file, operator)
    }

    def quantize(kept: list[Layer], folder: Path, method: str = ranges.EXTREMES) -> Quantized:
        quantized = Flatbuffer(_quantized(content, measured(method), kept))
        activations.quantize(quantized, {layer.name for layer in kept})
        ports.name(quantized, interpreter.inputs, interpreter.outputs)
        operators = _computing(quantized)
        in_float = [layer for position, layer in layers.items() if _floats(quantized, operators[position])]
        _halve(quantized, [operators[at] for at, layer in layers.items() if layer.heavy and layer in kept])
        (path := folder / MODEL).write_bytes(quantized.content())
        return Quantized(TfliteModel(path), in_float)

    return search.deliver(job, list(layers.values()), quantize)


def all_int8(job: Job) -> Result:
    """As `int8`, but with no float tensor at all, and in the operators that TFLite Micro has."""
    require("ai_edge_quantizer", "tflite")
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

    io, for_npu = job.options["io"], job.options["for_npu"]
    file = Flatbuffer(litert.read(job.inputs["float"] / MODEL))
    micro.simplify(file)
    file.make_names_unique()
    content = file.content()
    file, interpreter = Flatbuffer(content), litert.Interpreter(content, keep_all=True)
    observed = functools.cache(functools.partial(_ranges, Flatbuffer(content), interpreter, job))
    fixed = integer.byte_ranges(file)
    observed(ranges.EXTREMES)  # This run also gives every tensor its shape.
    micro.fix_shapes(file, {detail["index"]: detail["shape"].tolist() for detail in interpreter.details()})
    content = file.content()

    def quantize(
        kept: list[Layer], folder: Path, method: str = ranges.EXTREMES, by_parts: bool = False
    ) -> Quantized:
        source, measured = Flatbuffer(content), observed(method) | fixed
        joins = joined_outputs.split(source) if by_parts else []
        for operator in source.graph.operators:
            if source.kind(operator) == "TRANSPOSE" and (name := source.name(operator.inputs[0])) in measured:
                measured.setdefault(source.name(operator.outputs[0]), measured[name])
        result = Flatbuffer(_quantized(source.content(), measured, kept))
        integer.Integers(result, measured).run()
        micro.replace_missing(result, for_npu)
        if by_parts:
            joined_outputs.join(result, joins, io)
        if io == "uint8":
            graph = result.graph
            graph.inputs = [ports.unsigned(result, index, is_input=True) for index in graph.inputs]
            graph.outputs = [ports.unsigned(result, index, is_input=False) for index in graph.outputs]
        ports.name(result, interpreter.inputs, interpreter.outputs)
        (path := folder / MODEL).write_bytes(result.content())
        return Quantized(TfliteModel(path), [])

    variants = {}
    if any(count > 1 for count, _ in joined_outputs.split(Flatbuffer(content))):
        words = "a concatenated output has a scale and a zero point for each index on that axis"
        variants[words] = functools.partial(quantize, by_parts=True)
    # To the search the model is one layer, which it cannot leave in float.
    whole = Layer("the model", "", (), (), heavy=True)
    result = search.deliver(job, [whole], quantize, variants)
    if missing := micro.missing(Flatbuffer(litert.read(job.out / MODEL)), for_npu):
        result.warnings.append(f"TFLite Micro has no INT8 kernel for these operators: {listed(missing)}.")
    return result


def _computing(file: Flatbuffer) -> list[Any]:
    """The operators that the quantizer neither adds nor moves."""
    return [operator for operator in file.graph.operators if file.kind(operator) not in CONVERSIONS]


def _floats(file: Flatbuffer, operator: Any) -> list[int]:
    indices = (*operator.inputs, *operator.outputs)
    return [index for index in indices if index >= 0 and file.dtype(index) == "float32"]


def _layer(file: Flatbuffer, operator: Any, measured: ranges.Ranges) -> Layer:
    kind, floats = file.kind(operator), _floats(file, operator)
    constants = [file.values(index) for index in floats if file.is_constant(index)]
    lows = [measured[name][0] for name in map(file.name, floats) if name in measured]
    weights = WEIGHTS.fullmatch(file.name(operator.inputs[1])) if kind in HEAVY else None
    return Layer(
        file.name(operator.outputs[0]),
        kind,
        (*operator.inputs,),
        (*operator.outputs,),
        kind in HEAVY,
        sum(each.size for each in constants),
        min([*lows, *(float(each.min()) for each in constants)], default=0),
        weights[1] if weights else "",
    )


def _ranges(file: Flatbuffer, interpreter: litert.Interpreter, job: Job, method: str) -> ranges.Ranges:
    """Not by the quantizer's own calibration, which takes a moving average, and holds every sample."""
    computed = {*file.graph.inputs}.union(*(operator.outputs for operator in file.graph.operators))
    floats = sorted(index for index in computed if file.dtype(index) == "float32")

    def tensors(inputs: Tensors) -> Iterator[tuple[str, np.ndarray]]:
        interpreter(inputs)
        return ((file.name(index), interpreter.tensor({"index": index})) for index in floats)

    measured = ranges.measure(tensors, job, method)
    for operator in file.graph.operators:
        # Before a max-pool the padding is the lowest float. The lowest step of the input does as well.
        if file.kind(operator) == "PADV2" and (source := file.name(operator.inputs[0])) in measured:
            padded = file.name(operator.outputs[0])
            if measured[padded][0] <= -LARGEST:
                measured[padded] = measured[source]
    return measured


def _quantized(content: bytes, measured: ranges.Ranges, kept: list[Layer]) -> bytes:
    from ai_edge_quantizer import qtyping, quantizer

    operations, untouched = qtyping.TFLOperationName, quantizer.AlgorithmName.NO_QUANTIZE
    tool = quantizer.Quantizer(content)
    tool.add_static_config(".*", operations.ALL_SUPPORTED, activation_num_bits=8, weight_num_bits=8)
    # With a scale for each channel, LiteRT's kernel gives zeros.
    tool.add_static_config(".*", operations.BATCH_MATMUL, 8, 8, qtyping.QuantGranularity.TENSORWISE)
    for port in (operations.INPUT, operations.OUTPUT):
        tool.update_quantization_recipe(".*", port, algorithm_key=untouched)
    if kept:
        scope = f"^({'|'.join(re.escape(layer.name) for layer in kept)});"
        tool.update_quantization_recipe(scope, operations.ALL_SUPPORTED, algorithm_key=untouched)
    extremes = {
        name: {"min": np.array([low], np.float32), "max": np.array([high], np.float32)}
        for name, (low, high) in measured.items()
    }
    try:
        result = tool.quantize(extremes, enable_progress_bar=False, enable_progress_report=False)
    except (ValueError, RuntimeError) as error:
        raise BuildError(f"ai-edge-quantizer cannot quantize the model: {str(error)[:600]}") from None
    return bytes(result.quantized_model)
