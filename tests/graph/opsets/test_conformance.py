"""ONNX's own single-operator tests, with every input but the first frozen as a constant.

`pytest -s` prints the figures that docs/rewrites.md gives.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from modelbuild.api.errors import BuildError
from modelbuild.graph import interface, shapes
from modelbuild.graph.opsets import versions
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.run import RunError, Session

VISION = {
    *versions.REDUCTIONS.split(),
    *"""AffineGrid ArgMax ArgMin Attention AveragePool BatchNormalization Clip Col2Im Conv ConvTranspose
    DepthToSpace Einsum Gelu Gemm GlobalAveragePool GlobalMaxPool GreaterOrEqual GridSample GroupNormalization
    HardSwish LayerNormalization LessOrEqual LogSoftmax LpPool MaxPool Mish Pad RMSNormalization ReduceSum
    Reshape Resize Shape Softmax SpaceToDepth Split Squeeze Trilu Unsqueeze""".split(),  # noqa: SIM905
}


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict
    outputs: list
    rtol: float

    def passes(self, model):
        for actual, expected in zip(Session(model)(self.inputs).values(), self.outputs, strict=True):
            if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
                return False
            rtol = {"float16": max(self.rtol, 2e-3), "float32": self.rtol, "float64": self.rtol}
            if not np.allclose(actual, expected, rtol.get(expected.dtype.name, 0), 1e-6, equal_nan=True):
                return False
        return True


def frozen(test):
    inputs, outputs = (
        [onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else each for each in values]
        for values in test.data_sets[0]
    )
    is_plain = all(
        isinstance(each, np.ndarray | np.generic) and each.dtype.isbuiltin == 1 and each.dtype.kind in "biuf"
        for each in inputs + outputs
    )
    if len(test.model.graph.node) > 1 or "expanded" in test.name or not (inputs and is_plain):
        return None
    graph = test.model.graph
    for value, data in list(zip(graph.input, inputs, strict=True))[1:]:
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(data), value.name))
    del graph.input[1:]
    return Case(test.name, test.model, {graph.input[0].name: np.asarray(inputs[0])}, outputs, test.rtol)


@pytest.fixture(scope="module")
def cases():
    """Those with a float first input that onnxruntime passes as they are."""
    with warnings.catch_warnings(action="ignore"):
        found = filter(None, map(frozen, collect_testcases(None)))
    passing = []
    for case in found:
        try:
            if next(iter(case.inputs.values())).dtype.kind == "f" and case.passes(case.model):
                passing.append(case)
        except RunError:
            continue
    return passing


def outcome(case, model, target):
    try:
        result = to_opset(model, target)
    except BuildError:
        return "refused", None
    is_right = interface.opset(result) == target and not shapes.problem(result) and case.passes(result)
    return "right" if is_right else "wrong", result


@pytest.mark.parametrize(
    ("target", "share"),
    [
        (11, 0.95),
        *(pytest.param(*each, marks=pytest.mark.exhaustive) for each in [(9, 0.7), (13, 0.95), (19, 0.95)]),
    ],
)
@pytest.mark.slow
def test_nearly_all_convert_and_none_is_wrong(cases, target, share):
    outcomes = {case.name: outcome(case, case.model, target)[0] for case in cases}
    vision = [case.name for case in cases if case.model.graph.node[0].op_type in VISION]
    for title, names in (("all", list(outcomes)), ("vision", vision)):
        right = sum(outcomes[name] == "right" for name in names)
        print(f"\nopset {target}, {title}: {right} of {len(names)}")
    assert [name for name, found in outcomes.items() if found == "wrong"] == []
    assert len(vision) > 400
    assert list(outcomes.values()).count("right") >= share * len(outcomes)
    if target >= 11:
        assert [name for name in vision if outcomes[name] != "right"] == []


@pytest.mark.slow
@pytest.mark.parametrize("low", [7, 10])
@pytest.mark.exhaustive
def test_what_went_down_comes_up_again(cases, low):
    lowered = {}
    for case in cases:
        try:
            lowered[case.name] = to_opset(case.model, low)
        except BuildError:
            continue
    failed = [c.name for c in cases if c.name in lowered and outcome(c, lowered[c.name], 22)[0] != "right"]
    assert len(lowered) > 500
    assert failed == []
