"""Comparing a model across two runtimes, which cannot be expected to round alike.

1. One step of a quantized output is no error. Nor is the last bit of a sigmoid: onnxruntime's is exact to
   about 1e-7, which is all of the output where a detector sees nothing.
2. In a quantized model every layer carries on the steps that were rounded the other way: see `QUANTIZED`.
3. Some models magnify rounding a thousandfold. Where that is measured to exceed the tolerance, it takes
   the tolerance's place, up to `compare.FP16`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from modelbuild.api.lazy import np, onnx
from modelbuild.check.verify import compare
from modelbuild.check.verify.samples import Runner, Sample, Tensors
from modelbuild.graph import walk
from modelbuild.graph.run import Session

FP32 = 1e-3
"""The largest `compare.error` between a TFLite or TensorFlow source and the ONNX made from it."""
QUANTIZED = 0.1
"""The largest `compare.error` of a model that is quantized already."""
SIGMOID_STEP = 2.0**-22
MOVES_ONLY = {"Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose"}


def check(
    run: Runner,
    samples: Sequence[Sample],
    model: onnx.ModelProto,
    tolerance: float,
    what: str,
    asked: float | None = None,
) -> dict[str, Any]:
    """As `compare.check`. `model` is the ONNX side. A tolerance that the recipe `asked` for is final."""
    grids = _grids(model)
    if any(node.op_type == "QuantizeLinear" for node in walk.nodes(model)):
        tolerance = QUANTIZED

    def within(limit: float) -> dict[str, Any]:
        expected = [Sample(sample.inputs, _centred(sample.outputs, grids)) for sample in samples]
        outputs = (sample.outputs for sample in expected)
        return compare.check(
            lambda inputs: _forgiven(run(inputs), next(outputs), grids), expected, limit, what
        )

    try:
        return within(asked or tolerance)
    except compare.Mismatch:
        if asked or (limit := min(_rounding(model, samples, grids), compare.FP16)) <= tolerance:
            raise
    return within(compare.rounded(limit))


Grids = dict[str, tuple[float, float]]
"""The step and the zero of each output that has them, in that output's own units."""


def _grids(model: onnx.ModelProto) -> Grids:
    producers = {name: node for node in model.graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in model.graph.initializer}

    def parameter(node: onnx.NodeProto, position: int) -> float:
        tensor = constants.get(node.input[position]) if position < len(node.input) else None
        return 0.0 if tensor is None else float(onnx.numpy_helper.to_array(tensor).max())

    grids = {}
    for output in model.graph.output:
        node = producers.get(output.name, onnx.NodeProto())
        while node.op_type in MOVES_ONLY:
            node = producers.get(node.input[0], onnx.NodeProto())
        if node.op_type == "QuantizeLinear":
            grids[output.name] = 1.0, parameter(node, 2)
        elif node.op_type == "DequantizeLinear":
            grids[output.name] = parameter(node, 1), 0.0
        elif node.op_type == "Sigmoid":
            grids[output.name] = SIGMOID_STEP, 0.0
    return grids


def _centred(outputs: Tensors, grids: Grids) -> dict[str, np.ndarray]:
    return {
        name: np.subtract(value, grids[name][1], dtype=np.float64) if name in grids else value
        for name, value in outputs.items()
    }


def _forgiven(outputs: Tensors, expected: Tensors, grids: Grids) -> Tensors:
    """`outputs`, each moved by at most its step towards what is expected."""
    results = _centred(outputs, grids)
    for name, (step, _) in grids.items():
        if name in results and name in expected and results[name].shape == expected[name].shape:
            results[name] = np.clip(expected[name], results[name] - step, results[name] + step)
    return results


def _rounding(model: onnx.ModelProto, samples: Sequence[Sample], grids: Grids) -> float:
    """How far rounding may move a float output.

    That is measured for the last bit of the inputs. Each node of two runtimes adds as much, at random.
    """
    session, errors = Session(model), [0.0]
    for sample in samples:
        nudged = {
            name: np.asarray(np.nextafter(value, np.inf)) if value.dtype.kind == "f" else value
            for name, value in sample.inputs.items()
        }
        before = _centred(session(sample.inputs), grids)
        for name, after in _forgiven(session(nudged), before, grids).items():
            if after.dtype.kind == "f" and after.shape == before[name].shape:
                errors.append(compare.error(after, before[name]))
    return max(errors) * math.sqrt(2 * len(model.graph.node))
