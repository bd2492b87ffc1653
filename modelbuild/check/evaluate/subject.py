"""The model that a step predicts with: how it is planned, and how the step opens it."""

from __future__ import annotations

import contextlib
import filecmp
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from modelbuild.api.errors import Unsupported
from modelbuild.api.lazy import np
from modelbuild.api.model import Model
from modelbuild.api.port import Port
from modelbuild.api.step import Job, Output, Step
from modelbuild.api.target import Artifact
from modelbuild.check.artifact import runner
from modelbuild.check.tasks import decode
from modelbuild.check.tasks.predictor import Predictor
from modelbuild.check.verify.samples import Runner
from modelbuild.engine.project_code.session import project_code
from modelbuild.graph import files
from modelbuild.graph.model import OnnxModel, OptimizedOnnxModel

if TYPE_CHECKING:
    from PIL.Image import Image

TOOLS = ("numpy", "onnxruntime", "pillow")


@dataclass(frozen=True)
class Subject:
    """The reference, or with `artifact`, a target."""

    graph: Output
    """With the preprocessing inside: it has the ports that an artifact is run by."""
    feeds: Mapping[str, Mapping[str, Any]]
    artifact: Artifact | None = None
    tools: tuple[str, ...] = ()
    """Those of the artifact's step, among which is its runtime."""

    @property
    def _stand_in(self) -> Artifact | None:
        """The float graph says nothing of what a lower precision costs, so it stands in only for FP32."""
        if self.artifact and not self.artifact.stand_in and self.artifact.precision == "fp32":
            return Artifact(OnnxModel, files.MODEL, step=self.graph.step)
        return self.artifact and self.artifact.stand_in

    def added_to(self, step: Step, name: str) -> Step:
        """With the inputs and the option from which `opened(job, name, ...)` opens this."""
        chain = list(filter(None, (self.artifact, self._stand_in)))
        models = [[f"{one.model.__module__}:{one.model.__qualname__}", one.file] for one in chain]
        inputs = {f"{name} {n}": Output(one.step or str(chain[0].step)) for n, one in enumerate(chain)}
        return replace(
            step,
            options={**step.options, name: {"feeds": self.feeds, "models": models}},
            inputs={**step.inputs, f"{name} graph": self.graph, **inputs},
            tools=tuple(sorted({*step.tools, *TOOLS, *self.tools})),
            toolchains=tuple(sorted({*step.toolchains, *(t for one in chain for t in one.model.toolchains)})),
            modules=(*step.modules, *(one.model.__module__ for one in chain)),
        )


@contextlib.contextmanager
def decoder_of(job: Job, task: Mapping[str, Any]) -> Iterator[decode.Decoder]:
    if ":" not in task["decoder"]:
        yield decode.decoder(task, pkgutil.resolve_name)
        return
    with project_code(job) as load:
        yield decode.decoder(task, load)


def opened(job: Job, name: str, task: Mapping[str, Any], decoder: decode.Decoder) -> tuple[Predictor, str]:
    """With how it runs, in the words of `verified`. If it cannot run, predicting raises `Unsupported`."""
    options, graph = job.options[name], OnnxModel(job.inputs[f"{name} graph"] / files.MODEL)
    port = graph.inputs[0]
    models = [
        pkgutil.resolve_name(kind)(job.inputs[f"{name} {number}"] / file)
        for number, (kind, file) in enumerate(options["models"])
    ]

    def predictor(model: Model) -> Predictor:
        return Predictor(
            fast_runner(model, graph.outputs), task, decoder, port, options["feeds"].get(port.name, {})
        )

    model, *stand_ins = models or [graph]
    own = predictor(model)
    if stand_ins:
        try:
            own.run(own.fit(blank()).inputs)
        except Unsupported:
            return predictor(stand_ins[0]), "indirect"
    return own, model.verified


def is_same(job: Job, target: str, reference: str) -> bool:
    """Whether the target's artifact is the reference's own ONNX file, fed in the same way."""
    ours, theirs, options = job.inputs[f"{target} 0"], job.inputs[f"{reference} graph"], job.options[target]
    kind, file = options["models"][0]
    names = [path.name for path in theirs.iterdir()]
    return (
        (pkgutil.resolve_name(kind), file) == (OnnxModel, files.MODEL)
        and options["feeds"] == job.options[reference]["feeds"]
        and filecmp.cmpfiles(ours, theirs, names, shallow=False)[0] == names
    )


def blank() -> Image:
    from PIL import Image

    return Image.new("RGB", (256, 256), "gray")


def fast_runner(model: Model, outputs: Sequence[Port]) -> Runner:
    """As `runner`, given the graph's outputs. An ONNX file runs with the optimizations that users have on."""
    if type(model) is OnnxModel:
        model = OptimizedOnnxModel(model.path)
    static: dict[str, Any] = {port.name: port.shape for port in outputs if port.is_static}
    return runner(model, {name: np.broadcast_to(0, shape) for name, shape in static.items()})
