import itertools
import json
import textwrap
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest
import yaml

from modelbuild.api.step import Job, Output, Result
from modelbuild.edit.preprocess.inputs import PREFIX, filled_in
from modelbuild.edit.preprocess.options import Preprocess
from modelbuild.edit.surgery import plan
from modelbuild.edit.surgery.run import input_name


def parse(graph, opset=13):
    if isinstance(graph, onnx.ModelProto):
        return graph
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {graph}')


@dataclass
class Outcome:
    model: onnx.ModelProto
    result: Result

    @property
    def ops(self):
        return [node.op_type for node in self.model.graph.node]

    @property
    def notes(self):
        return "\n".join(self.result.notes)

    @property
    def warnings(self):
        return "\n".join(self.result.warnings)

    def shapes(self, field):
        """{name: dims} of the graph's `input`, `output` or `value_info`, in order."""
        return {
            value.name: [dim.dim_value or dim.dim_param or None for dim in value.type.tensor_type.shape.dim]
            for value in getattr(self.model.graph, field)
        }

    def __call__(self, **inputs):
        """The only output, or all of them, from onnxruntime with its default settings."""
        session = onnxruntime.InferenceSession(self.model.SerializeToString())
        outputs = session.run(None, {name: np.asarray(value) for name, value in inputs.items()})
        return outputs[0] if len(outputs) == 1 else outputs


@pytest.fixture(scope="session")
def operate(tmp_path_factory):
    """Applies a `surgery` list, in YAML or as data, to a graph. `other` is the model that `merge` gets."""
    counter = itertools.count()
    root = tmp_path_factory.mktemp("surgery")

    def operate(graph, steps, *, opset=13, other=None, arrays=None, preprocess=None):
        folders = {name: root / f"{next(counter)}" for name in ("model", "other", "out", "scratch")}
        for folder in folders.values():
            folder.mkdir()
        onnx.save(parse(graph, opset), folders["model"] / "model.onnx")
        if other is not None:
            onnx.save(parse(other, opset), folders["other"] / "model.onnx")
        steps = yaml.safe_load(textwrap.dedent(steps)) if isinstance(steps, str) else steps
        items = list(map(plan.Item.model_validate, steps))
        sections = {name: Preprocess.model_validate(each) for name, each in (preprocess or {}).items()}
        step = plan.step(items, Output("source"), None, None)
        step = filled_in(step, sections, [], {}, plan.final_names(items))
        inputs = {"model": folders["model"]} | {
            input_name(i): folders["other"] / "model.onnx" for i in range(len(steps))
        }
        if arrays is not None:
            inputs[f"{PREFIX} 0"] = arrays
        options = json.loads(json.dumps(step.options, allow_nan=False))
        result = step.function(Job(options, inputs, folders["out"], folders["scratch"]))
        model = onnx.load(folders["out"] / "model.onnx")
        onnx.checker.check_model(model, full_check=True)
        return Outcome(model, result)

    return operate


@pytest.fixture(scope="session")
def model_of():
    return parse


@pytest.fixture
def signed():
    """Seeded float32 values of a shape."""
    random = np.random.RandomState(7)
    return lambda *shape: random.standard_normal(shape).astype(np.float32)
