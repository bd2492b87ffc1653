"""Graphs written by hand: a file in ONNX text syntax, or a function that uses `onnx.helper`."""

from __future__ import annotations

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.api.options import Download, Function, Plain
from modelbuild.api.source import Source, SourceContext
from modelbuild.api.step import Job, Result, Step
from modelbuild.engine.project_code.session import project_code
from modelbuild.graph import files, shapes, tidy
from modelbuild.sources.onnx.summary import summary

TOOLS = ("numpy", "onnx")


class PythonSource(Source):
    """A function that returns a model made with onnx.helper."""

    function: Function
    """FILE:CALLABLE or MODULE:CALLABLE."""
    args: dict[str, Plain] = {}
    """Its keyword arguments."""

    def step(self, context: SourceContext) -> Step:
        return Step(
            "source", from_function, ("source", "python"), self.plain(), tools=TOOLS, runs_project_code=True
        )


class TextSource(Download, Source):
    """A graph in ONNX text syntax."""

    shorthand = "url"

    def step(self, context: SourceContext) -> Step:
        return text_step(self, ("source", "onnx_text"))


def text_step(location: Download, key: tuple[str, ...]) -> Step:
    return Step("source", from_text, key, inputs={"file": location.input(key)}, tools=TOOLS)


def from_text(job: Job) -> Result:
    file = job.inputs["file"]
    try:
        model = onnx.parser.parse_model(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise BuildError(f"{file.name} is not UTF-8 text.") from None
    except onnx.parser.ParseError as error:
        said = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise BuildError(f"{file.name} is not valid ONNX text: {said}") from None
    return _keep(model, job)


def from_function(job: Job) -> Result:
    with project_code(job) as load:
        model = load(job.options["function"])(**job.options["args"])
    if not isinstance(model, onnx.ModelProto):
        raise BuildError(f"the function returned {type(model).__name__}, not an onnx.ModelProto.")
    # onnx.helper stamps the newest IR version, which runtimes are slow to accept.
    model.ir_version = 0
    return _keep(model, job)


def _keep(model: onnx.ModelProto, job: Job) -> Result:
    if not model.opset_import:
        raise BuildError('the graph names no opset. Start the file with <opset_import: ["": 13]>.')
    tidy.tidy(model)
    shapes.infer(model)
    if problem := shapes.problem(model):
        raise BuildError(f"the graph is not valid: {problem}")
    files.save(model, job.out)
    return summary(model)
