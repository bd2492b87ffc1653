"""A modelbuild target whose compiler is gzip, and whose runtime is onnxruntime."""

import gzip
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

from modelbuild.api import Artifact, Description, Job, Model, Needs, Port, Result, Step, Target, Upstream

FILE = "model.example"


class ExampleModel(Model):
    suffixes = (".example",)
    runtime = "onnxruntime"

    def describe(self) -> Description:
        import onnx

        graph = onnx.load_from_string(gzip.decompress(self.path.read_bytes())).graph
        return Description("example", list(map(Port.of, graph.input)), list(map(Port.of, graph.output)))

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        names = [port.name for port in self.outputs]
        return dict(zip(names, self._session.run(names, dict(inputs)), strict=True))

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        return onnxruntime.InferenceSession(gzip.decompress(self.path.read_bytes()))


class ExampleTarget(Target):
    """NAME.example: the graph, compressed."""

    level: Literal[1, 6, 9] = 6
    """How hard to compress."""

    formats = (ExampleModel,)

    def needs(self) -> Needs:
        return Needs(lacks=("Einsum",), static=True)

    def steps(self, upstream: Upstream) -> list[Step]:
        options, inputs = {"level": self.level}, {"model": upstream.model}
        return [Step("example", compress, ("targets", "example"), options, inputs, publish=(FILE,))]

    def artifact(self, upstream: Upstream) -> Artifact:
        return Artifact(ExampleModel, FILE)


def compress(job: Job) -> Result:
    graph = (job.inputs["model"] / "model.onnx").read_bytes()
    size = (job.out / FILE).write_bytes(gzip.compress(graph, job.options["level"], mtime=0))
    return Result(f"{size} bytes")
