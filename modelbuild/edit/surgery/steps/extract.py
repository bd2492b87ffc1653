"""The step `extract`."""

from __future__ import annotations

from typing import Self

from pydantic import model_validator

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import onnx
from modelbuild.api.options import Many, Options
from modelbuild.check.verify.samples import Sample
from modelbuild.edit.surgery import declarations, lookup
from modelbuild.edit.surgery.interpreter import Interpreter
from modelbuild.edit.surgery.operation import Context, Edit, Operation
from modelbuild.graph import interface, names, tidy, walk
from modelbuild.graph.run import RunError


class Extract(Options, Operation):
    """Keeps the part of the model between these tensors, which become its inputs and outputs."""

    inputs: Many[str] | None = None
    """When left out: those of the model's inputs that the outputs need."""
    outputs: Many[str] | None = None
    """When left out: the model's outputs."""

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if not self.inputs and not self.outputs:
            raise ValueError("give `inputs`, `outputs` or both")
        if both := [name for name in self.inputs or () if name in (self.outputs or ())]:
            raise ValueError(f"{listed(both)} cannot be both an input and an output")
        return self

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        cuts = list(dict.fromkeys(self.inputs or ()))
        lookup.require(model, lookup.at(("inputs",), cuts) | lookup.at(("outputs",), self.outputs or ()))
        outputs = list(dict.fromkeys(self.outputs or (value.name for value in model.graph.output)))
        # First the tail goes. What is left shows both ends of the part, as the original computes them.
        declarations.set_outputs(model, [*outputs, *cuts], context.original)
        edit = Edit(model, expected=[])
        try:
            whole = context.original.record(Interpreter(model), interface.inputs(model))
        except RunError as error:
            whole = []
            edit.warnings.append(f"nothing could be compared, since the original does not run: {error}")
        unread = self._cut(model, cuts, len(outputs))
        edit.warnings += [f'no output depends on the input "{name}".' for name in unread]
        ends = [{**sample.inputs, **sample.outputs} for sample in whole]
        edit.expected = [
            Sample({value.name: end[value.name] for value in model.graph.input}, {y: end[y] for y in outputs})
            for end in ends
        ]
        return edit

    def _cut(self, model: onnx.ModelProto, cuts: list[str], outputs: int) -> list[str]:
        """Make `cuts` the inputs, and return those that nothing reads."""
        graph = model.graph
        declared = {value.name: value for value in (*graph.output, *graph.input)}
        for index, name in enumerate(cuts):
            if not declared[name].type.tensor_type.HasField("shape"):
                message = f'the type and rank of "{name}" are not declared, and no run shows them.'
                raise BuildError(message, ("inputs", index))
        del graph.output[outputs:]
        # Another output of the same node may still be needed, so the node only loses the name.
        unique, cut = names.dispenser(names.everywhere(model)), set(cuts)
        for node in graph.node:
            node.output[:] = [unique(f"{name}/unused") if name in cut else name for name in node.output]
        for tensor in graph.initializer:
            if tensor.name in cut:
                tensor.name = unique(f"{tensor.name}/unused")
        tidy.tidy(model)
        read = {name for node in graph.node for name in walk.reads(node)} | {y.name for y in graph.output}
        needed = [value.name for value in graph.input if value.name in read and value.name not in cut]
        if cuts and needed:
            raise BuildError(
                f"the outputs also depend on {listed(needed)}, by a path that passes none of `inputs`. "
                "Add that, or a tensor on the path.",
                ("inputs",),
            )
        graph.ClearField("input")
        graph.input.extend(declared[name] for name in cuts or needed)
        return [name for name in cuts if name not in read]
