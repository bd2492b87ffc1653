"""The step `merge`."""

from __future__ import annotations

import posixpath
import tempfile
from pathlib import Path
from typing import Self, TypeAlias

from pydantic import model_validator

from modelbuild.api.errors import BuildError, closest, listed
from modelbuild.api.lazy import onnx
from modelbuild.api.options import Location, Many, Options
from modelbuild.api.port import Port
from modelbuild.api.step import Input, RecipeGraph
from modelbuild.check.verify.samples import Runner, Tensors
from modelbuild.edit.surgery import declarations, joining
from modelbuild.edit.surgery.joining import Links
from modelbuild.edit.surgery.operation import Context, Edit, Operation
from modelbuild.graph import files, interface, side_files, tidy
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.run import Session

Model: TypeAlias = "onnx.ModelProto"


class Merge(Options, Operation):
    """Joins another model to this one, behind it or in front of it."""

    recipe: str | None = None
    """A recipe, whose graph is taken after its surgery and without its preprocessing."""
    onnx: Location | None = None
    """An ONNX file."""
    connect: dict[str, Many[str]] = {}
    """`{OUTPUT: INPUT}`, from either model to the other. When left out, equal names are connected."""

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if (self.recipe is None) == (self.onnx is None):
            raise ValueError("name the other model, with either `recipe` or `onnx`")
        return self

    def needs(self) -> Input:
        return self.onnx.input(("onnx",)) if self.onnx else RecipeGraph(str(self.recipe), ("recipe",))

    def apply(self, model: Model, context: Context) -> Edit:
        path = self._other(context)
        model, other, notes = _in_one_opset(model, files.load(path))
        tidy.tidy(model)
        tidy.tidy(other)
        is_first, links = self._direction(model, other)
        first, second = (model, other) if is_first else (other, model)
        paths = (context.original.folder, path) if is_first else (path, context.original.folder)
        joining.append(first, second, links)
        del model, other, second
        declarations.refresh(first, context.original)
        if context.changes_results:
            return Edit(first, notes)
        run = _in_turn(*paths, links, [port.name for port in interface.outputs(first)])
        return Edit(first, notes, expected=context.original.record(run, interface.inputs(first)))

    def _other(self, context: Context) -> Path:
        """The other model's file, or a folder that holds it."""
        assert context.input
        if not self.onnx or not any(files.external_tensors(files.load_outline(context.input))):
            return context.input
        beside = posixpath.dirname(self.onnx.url.partition("?")[0])
        folder = Path(tempfile.mkdtemp(dir=context.job.scratch))
        link = side_files.gather(
            context.input, lambda name: context.job.download(posixpath.join(beside, name)), folder
        )
        # onnxruntime refuses side files that are links.
        return files.save(files.load(link), folder / "whole")

    def _direction(self, ours: Model, theirs: Model) -> tuple[bool, Links]:
        """Whether this recipe's model comes first, which it does if the names allow both."""
        ways = []
        for first, second in ((ours, theirs), (theirs, ours)):
            outputs = {port.name: port for port in interface.outputs(first)}
            inputs = {port.name: port for port in interface.inputs(second)}
            connect = self.connect or {name: [name] for name in outputs if name in inputs}
            pairs = [(output, name) for output, targets in connect.items() for name in targets]
            known = sum((output in outputs) + (name in inputs) for output, name in pairs)
            ways.append((known, first is ours, pairs, outputs, inputs))
        _, is_first, pairs, outputs, inputs = max(ways, key=lambda way: way[:2])
        if not pairs:
            raise BuildError(
                f"no output has an input's name, so write `connect: {{OUTPUT: INPUT}}`. This model gives "
                f"{listed(outputs)}, and the other takes {listed(inputs)}."
            )
        links: Links = {}
        for output, name in pairs:
            _check_link(output, name, outputs, inputs)
            if links.setdefault(name, output) != output:
                raise BuildError(f'the input "{name}" is connected twice.', ("connect", output))
        return is_first, links


def _check_link(output: str, name: str, outputs: dict[str, Port], inputs: dict[str, Port]) -> None:
    key = ("connect", output)
    if output not in outputs:
        raise BuildError(f'the first model has no output "{output}". {closest(output, outputs)}', key)
    if name not in inputs:
        raise BuildError(f'the second model has no input "{name}". {closest(name, inputs)}', key)
    if not joining.agree(outputs[output], inputs[name]):
        raise BuildError(f"the output {outputs[output]} does not fit the input {inputs[name]}.", key)


def _in_one_opset(ours: Model, theirs: Model) -> tuple[Model, Model, list[str]]:
    """Both in this recipe's opset or, if the other cannot be lowered to that, in the other's."""
    opset, other = interface.opset(ours), interface.opset(theirs)
    if opset == other and not theirs.functions:
        return ours, theirs, []
    try:
        return ours, to_opset(theirs, opset), []
    except BuildError:
        if other <= opset:
            raise
    note = f"raised to opset {other}, since the other model cannot be lowered to {opset}"
    return to_opset(ours, other), to_opset(theirs, other), [note]


def _in_turn(first: Path, second: Path, links: Links, outputs: list[str]) -> Runner:
    """Runs the two models as they were, one after the other."""
    sessions = Session(first), Session(second)
    takes = [
        interface.inputs(files.load_outline(p / files.MODEL if p.is_dir() else p)) for p in (first, second)
    ]

    def run(inputs: Tensors) -> Tensors:
        between = sessions[0]({port.name: inputs[port.name] for port in takes[0]})
        given = {**inputs, **{name: between[output] for name, output in links.items()}}
        results = between | sessions[1]({port.name: given[port.name] for port in takes[1]})
        return {name: results[name] for name in outputs}

    return run
