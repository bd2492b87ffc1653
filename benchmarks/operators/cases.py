"""ONNX's own single-operator tests, with every input but the first frozen as a constant."""

import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from modelbuild.graph.run import RunError, Session

LEFT_OUT = {"BitCast", "NegativeLogLikelihoodLoss", "Shape", "Size", "SoftmaxCrossEntropyLoss", "Unique"}


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]

    def in_fp16(self) -> "Case":
        """With the input as a blob receives it, and what onnxruntime makes of that."""
        inputs = {name: x.astype(np.float16).astype(np.float32) for name, x in self.inputs.items()}
        return Case(self.name, self.model, inputs, Session(self.model)(inputs))

    def is_right(self, results: dict[str, Any], tolerance: float) -> bool:
        """Within `tolerance` of the largest finite expected value. Infinities must match."""
        for name, expected in self.outputs.items():
            actual = np.asarray(results[name], np.float64)
            if np.squeeze(actual).shape != np.squeeze(expected).shape:
                return False
            scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0) or 1
            allowed = tolerance * scale if expected.dtype.kind == "f" else 0
            if not np.all(
                np.isclose(actual.reshape(expected.shape), expected, 0, allowed) | np.isnan(expected)
            ):
                return False
        return True


def by_operator() -> dict[str, list[Case]]:
    """The tests of each standard operator that have a float32 first input, and that onnxruntime passes."""
    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases(None)
    found = defaultdict(list)
    for case in filter(None, map(_frozen, sorted(tests, key=lambda test: test.name))):
        try:
            if case.is_right(Session(case.model)(case.inputs), 1e-4):
                found[case.model.graph.node[0].op_type].append(case)
        except RunError:
            continue
    return dict(sorted(found.items()))


def _frozen(test: Any) -> Case | None:
    inputs, outputs = (
        [onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else each for each in values]
        for values in test.data_sets[0]
    )
    graph = test.model.graph
    if (
        len(graph.node) > 1
        or graph.node[0].domain
        or graph.node[0].op_type in LEFT_OUT
        or "expanded" in test.name
    ):
        return None
    if not all(
        isinstance(x, np.ndarray | np.generic) and x.dtype.char in "?bBhHiIlLqQefd" for x in inputs + outputs
    ):
        return None
    if not inputs or inputs[0].dtype != np.float32:
        return None
    for value, data in list(zip(graph.input, inputs, strict=True))[1:]:
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(data), value.name))
    del graph.input[1:]
    expected = {value.name: np.asarray(data) for value, data in zip(graph.output, outputs, strict=True)}
    return Case(
        test.name.removeprefix("test_"), test.model, {graph.input[0].name: np.asarray(inputs[0])}, expected
    )
