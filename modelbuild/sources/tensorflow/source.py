"""A frozen TensorFlow graph or a SavedModel as a source."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.lazy import np, onnx
from modelbuild.api.options import Location, Many
from modelbuild.api.source import Source, SourceContext
from modelbuild.api.step import Job, Result, Step
from modelbuild.check.verify.samples import Sample
from modelbuild.edit.preprocess.inputs import WANTED, CheckInputs
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import files, interface
from modelbuild.graph.run import Session
from modelbuild.sources import converted
from modelbuild.sources.tensorflow.model import TensorflowModel

KEY = ("source", "tensorflow")


class TensorflowSource(Source):
    """A frozen .pb file or a SavedModel. Its conversion to ONNX is checked against TensorFlow itself."""

    graph: Location
    """A frozen .pb file, or the folder of a SavedModel."""
    inputs: Many[str] = Field(default_factory=list)
    """The tensors to feed, such as "input:0". By default a .pb's placeholders, or the signature's inputs."""
    outputs: Many[str] = Field(default_factory=list)
    """The tensors to compute. By default those that nothing reads in a .pb, or the signature's outputs."""
    shapes: dict[str, list[PositiveInt]] = Field(default_factory=dict)
    """The shape of each input that the model declares none for, or too loose a one."""

    formats = (TensorflowModel,)

    def step(self, context: SourceContext) -> Step:
        return Step(
            "source",
            run,
            KEY,
            options=self.plain("inputs", "outputs", "shapes") | WANTED,
            inputs={"model": self.graph.input((*KEY, "graph"))},
            tools=converted.TOOLS,
            toolchains=("tensorflow",),
        )


def run(job: Job) -> Result:
    path = job.inputs["model"]
    if path.is_dir() and not any(path.glob("saved_model.pb*")):
        raise BuildError("the folder is not a SavedModel: it holds no saved_model.pb.", (*KEY, "graph"))
    if path.is_file() and path.name == "saved_model.pb":
        raise BuildError("this is one file of a SavedModel. Name the folder that holds it.", (*KEY, "graph"))
    _raise_mistake(converted.convert("from_tensorflow", {"model": path, **job.options}, job), path)
    model = converted.load(job)
    return converted.deliver(model, _samples(model, job), TensorflowModel(path), job)


def _raise_mistake(reply: dict[str, Any], path: Path) -> None:
    if "unreadable" in reply:
        raise files.not_a_model(path / "saved_model.pb" if path.is_dir() else path, "a TensorFlow graph")
    if name := reply.get("unknown"):
        message = f'no tensor is named "{name}". {closest(name, reply["choices"])}'
        raise BuildError(message, (*KEY, reply["option"]))
    if name := reply.get("shapeless"):
        raise BuildError(f'the input "{name}" has no shape. Add `shapes: {{"{name}": [...]}}`.', KEY)


def _samples(model: onnx.ModelProto, job: Job) -> list[Sample]:
    """Inputs that the converted model takes, with TensorFlow's outputs."""
    inputs = [port.name for port in interface.inputs(model)]
    outputs = [port.name for port in interface.outputs(model)]
    taken = CheckInputs(job).record(Session(model), interface.inputs(model))
    fed = {job.scratch / f"{number}.npz": each.inputs for number, each in enumerate(taken)}
    for path, values in fed.items():
        np.savez(path, *(values[name] for name in inputs))
    request = {"model": job.inputs["model"], "inputs": inputs, "outputs": outputs, "samples": list(fed)}
    try:
        invoke("tensorflow", "outputs", request, job)
    except ToolError as error:
        raise BuildError(f"TensorFlow cannot run the model: {str(error)[:600]}") from None
    samples = []
    for path, values in fed.items():
        with np.load(path) as results:
            samples.append(Sample(values, dict(zip(outputs, results.values(), strict=True))))
    return samples
