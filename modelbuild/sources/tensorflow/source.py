"""A frozen TensorFlow graph, a SavedModel or a Keras file as a source."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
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
from modelbuild.graph import file_kinds, files, interface
from modelbuild.graph.run import Session
from modelbuild.sources import before_nms, converted
from modelbuild.sources.tensorflow.model import KerasModel, TensorflowModel

KEY = ("source", "tensorflow")
GRAPH = file_kinds.GRAPH_DEF.name


class TensorflowSource(Source):
    """A frozen graph, a SavedModel or a Keras model. Its conversion to ONNX is checked against TensorFlow."""

    graph: Location
    """A frozen .pb file, a .keras or .h5 file, or the folder of a SavedModel."""
    inputs: Many[str] = Field(default_factory=list)
    """The tensors to feed, such as "input:0". By default a .pb's placeholders, or the signature's inputs."""
    outputs: Many[str] = Field(default_factory=list)
    """The tensors to compute. By default those that nothing reads in a .pb, or the signature's outputs."""
    shapes: dict[str, list[PositiveInt]] = Field(default_factory=dict)
    """The shape of each input that the model declares none for, or too loose a one."""

    formats = (TensorflowModel, KerasModel)
    shorthand = "graph"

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
    kind = file_kinds.identify(path)
    if kind not in (file_kinds.KERAS, file_kinds.GRAPH_DEF) and (kind or path.suffix in KerasModel.suffixes):
        raise files.not_a_model(path, "a Keras model" if path.suffix in KerasModel.suffixes else GRAPH)
    _raise_mistake(converted.convert("from_tensorflow", {"model": path, **job.options}, job), path)
    original = KerasModel(path) if kind == file_kinds.KERAS else TensorflowModel(path)
    try:
        model = converted.load(job)
        return converted.deliver(model, _samples(model, job), original, job)
    except BuildError as error:
        inner = functools.partial(_computed, job, inner=True)
        return before_nms.instead(error, files.load(job.scratch), inner, job, "converted")


def _raise_mistake(reply: dict[str, Any], path: Path) -> None:
    if "unreadable" in reply:
        raise files.not_a_model(path / "saved_model.pb" if path.is_dir() else path, GRAPH)
    if "refused" in reply:
        raise BuildError(f"{path.name} {reply['refused']}", (*KEY, "graph"))
    if name := reply.get("unknown"):
        message = f'no tensor is named "{name}". {closest(name, reply["choices"])}'
        raise BuildError(message, (*KEY, reply["option"]))
    if name := reply.get("shapeless"):
        raise BuildError(f'the input "{name}" has no shape. Add `shapes: {{"{name}": [...]}}`.', KEY)


def _samples(model: onnx.ModelProto, job: Job) -> list[Sample]:
    """Inputs that the converted model takes, with TensorFlow's outputs."""
    taken = CheckInputs(job).record(Session(model), interface.inputs(model))
    return [
        Sample(sample.inputs, dict(zip(sample.outputs, values, strict=True)))
        for sample, values in zip(taken, _computed(job, taken), strict=True)
    ]


def _computed(job: Job, samples: Sequence[Sample], inner: bool = False) -> Iterator[list[np.ndarray]]:
    """TensorFlow's values for the samples' outputs, which are `inner` tensors or its own outputs."""
    paths = [job.scratch / f"{number}.npz" for number in range(len(samples))]
    inputs, outputs = list(samples[0].inputs), list(samples[0].outputs)
    for path, sample in zip(paths, samples, strict=True):
        np.savez(path, *(sample.inputs[name] for name in inputs))
    request = {"model": job.inputs["model"], "inputs": inputs, "outputs": outputs, "samples": paths}
    try:
        invoke("tensorflow", "outputs", request | {"inner": inner}, job)
    except ToolError as error:
        raise BuildError(f"TensorFlow cannot run the model: {str(error)[:600]}") from None
    for path in paths:
        with np.load(path) as results:
            yield list(results.values())
