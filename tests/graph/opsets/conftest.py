import numpy as np
import onnx
import pytest

from modelbuild.graph import interface, shapes
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.run import Session


def _parse(opset, text):
    domains = f'"" : {opset}, "local" : 1, "com.microsoft" : 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{domains}]> {text}")


def _draw(model, sizes):
    random = np.random.RandomState(0)
    return {
        port.name: np.asarray(
            random.standard_normal([sizes.get(dim, dim) for dim in port.shape])
            * (1 if "float" in port.dtype else 5)
        ).astype(port.dtype)
        for port in interface.inputs(model)
    }


@pytest.fixture(scope="session")
def parse():
    """A model from its opset and the text of its graph."""
    return _parse


@pytest.fixture(scope="session")
def converted():
    """Converts a model. The result must pass ONNX's checker, and give the original's outputs."""

    def convert(model, target, feeds=None, tolerance=1e-5, **sizes):
        inputs = _draw(model, sizes) | (feeds or {})
        expected = Session(model)(inputs)
        for output in model.graph.output:
            if not output.HasField("type"):
                kind = onnx.helper.np_dtype_to_tensor_dtype(expected[output.name].dtype)
                output.type.CopyFrom(
                    onnx.helper.make_tensor_type_proto(kind, [None] * expected[output.name].ndim)
                )
        result = to_opset(model, target)
        assert interface.opset(result) == target
        assert interface.describe(result) == interface.describe(model)
        assert shapes.problem(result) is None
        for name, actual in Session(result)(inputs).items():
            np.testing.assert_allclose(actual, expected[name], rtol=tolerance, atol=tolerance, strict=True)
        return result

    return convert
