"""The step `merge`."""

from __future__ import annotations

import posixpath
import tempfile
from pathlib import Path
from typing import Self

from pydantic import model_validator

from modelbuild.errors import BuildError, closest, listed
from modelbuild.graph import files, interface, side_files, tidy, walk
from modelbuild.graph.interface import Port
from modelbuild.graph.run import Session
from modelbuild.lazy import onnx as onnx_library
from modelbuild.opset.convert import to_opset
from modelbuild.options import Location, Many, Options
from modelbuild.step import Input, RecipeGraph
from modelbuild.surgery import declarations, names
from modelbuild.surgery.operation import Context, Edit, Operation
from modelbuild.verify.samples import Runner, Tensors

Links = dict[str, str]
"""For each connected input of the second model, the output of the first that it gets."""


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

    def apply(self, model: onnx_library.ModelProto, context: Context) -> Edit:
        path = self._other(context)
        other, notes = files.load(path), []
        if interface.opset(other) != interface.opset(model) or other.functions:
            model, other, notes = _in_one_opset(model, other)
        tidy.tidy(model)
        tidy.tidy(other)
        is_first, links = self._direction(model, other)
        first, second = (model, other) if is_first else (other, model)
        paths = (context.original.folder, path)[:: 1 if is_first else -1]
        _join(first, second, links)
        del model, other, second
        declarations.refresh(first, context.original)
        if context.changes_results:
            return Edit(first, notes)
        run = _in_turn(*paths, links, [port.name for port in interface.outputs(first)])
        return Edit(first, notes, expected=context.original.record(run, interface.inputs(first)))

    def _other(self, context: Context) -> Path:
        """The other model's file, or a folder that holds it."""
        assert context.input
        if not self.onnx or not any(files.external_tensors(files.load_structure(context.input))):
            return context.input
        beside = posixpath.dirname(self.onnx.url.partition("?")[0])
        folder = Path(tempfile.mkdtemp(dir=context.job.scratch))
        link = side_files.gather(
            context.input, lambda name: context.job.download(posixpath.join(beside, name)), folder
        )
        # onnxruntime refuses side files that are links.
        return files.save(files.load(link), folder / "whole")

    def _direction(
        self, ours: onnx_library.ModelProto, theirs: onnx_library.ModelProto
    ) -> tuple[bool, Links]:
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
    if not _agree(outputs[output], inputs[name]):
        raise BuildError(f"the output {outputs[output]} does not fit the input {inputs[name]}.", key)


def _agree(one: Port, other: Port) -> bool:
    if one.dtype != other.dtype:
        return False
    if one.shape is None or other.shape is None:
        return True
    return len(one.shape) == len(other.shape) and all(
        a == b or not (isinstance(a, int) and isinstance(b, int))
        for a, b in zip(one.shape, other.shape, strict=True)
    )


def _in_one_opset(
    ours: onnx_library.ModelProto, theirs: onnx_library.ModelProto
) -> tuple[onnx_library.ModelProto, onnx_library.ModelProto, list[str]]:
    """Both in this recipe's opset or, if the other cannot be lowered to that, in the other's."""
    opset, other = interface.opset(ours), interface.opset(theirs)
    try:
        return ours, to_opset(theirs, opset), []
    except BuildError:
        if other < opset:
            raise
    note = f"raised to opset {other}, since the other model cannot be lowered to {opset}"
    return to_opset(ours, other), to_opset(theirs, other), [note]


def _join(first: onnx_library.ModelProto, second: onnx_library.ModelProto, links: Links) -> None:
    """Append `second` to `first`. The ports that remain keep their names; inputs of one name are shared."""
    inputs = {port.name: port for port in interface.inputs(first)}
    outputs = {value.name for value in first.graph.output} - set(links.values())
    for port in interface.inputs(second):
        if port.name not in links and (port.name in outputs or not _agree(inputs.get(port.name, port), port)):
            raise _clash(port.name)
    for value in second.graph.output:
        if value.name in outputs or value.name in inputs:
            raise _clash(value.name)
    _keep_for(first.graph.output, outputs)
    _keep_for(second.graph.input, {value.name for value in second.graph.input} - links.keys())
    ports = {value.name for value in (*second.graph.input, *second.graph.output)}
    _keep_for(second.graph.input, ports - inputs.keys())

    in_first, in_second = names.everywhere(first), names.everywhere(second)
    unique = names.dispenser(in_first | in_second | ports | links.keys())
    yielded = {name: unique(name) for name in sorted(in_first & ports - inputs.keys())}
    moved = {name: unique(name) for name in sorted(in_first & in_second - ports)}
    moved |= {name: yielded.get(output, output) for name, output in links.items()}
    passed = [value.name for value in second.graph.output if value.name in links]
    names.rename(first.graph, yielded)
    names.rename(second.graph, moved)
    for value, name in (
        (value, name) for name in passed for value in second.graph.output if value.name == moved[name]
    ):
        second.graph.node.append(onnx_library.helper.make_node("Identity", [value.name], [name]))
        value.name = name
    unique = names.dispenser({node.name for node in walk.nodes(first)})
    for node in walk.nodes(second):
        node.name = node.name and unique(node.name)
    second.graph.ClearField("name")
    first.graph.MergeFrom(second.graph)
    domains = {entry.domain for entry in first.opset_import} | {"", "ai.onnx"}
    first.opset_import.extend(entry for entry in second.opset_import if entry.domain not in domains)
    first.ir_version = max(first.ir_version, second.ir_version)


def _clash(name: str) -> BuildError:
    return BuildError(f'both models have an input or output named "{name}". `rename` one of them first.')


def _keep_for(values: list, wanted: set[str]) -> None:
    for index in reversed(range(len(values))):
        if values[index].name not in wanted:
            del values[index]


def _in_turn(first: Path, second: Path, links: Links, outputs: list[str]) -> Runner:
    """Runs the two models as they were, one after the other."""
    sessions = Session(first), Session(second)
    takes = [
        interface.inputs(files.load_structure(p / files.MODEL if p.is_dir() else p)) for p in (first, second)
    ]

    def run(inputs: Tensors) -> Tensors:
        between = sessions[0]({port.name: inputs[port.name] for port in takes[0]})
        given = {**inputs, **{name: between[output] for name, output in links.items()}}
        results = between | sessions[1]({port.name: given[port.name] for port in takes[1]})
        return {name: results[name] for name in outputs}

    return run
