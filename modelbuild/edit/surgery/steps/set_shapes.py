"""The step `set_shapes`."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.api.scalar import plain
from modelbuild.check.verify.samples import Sample, Tensors
from modelbuild.edit.surgery import baked, declarations, lookup
from modelbuild.edit.surgery.interpreter import Interpreter
from modelbuild.edit.surgery.operation import Bare, Context, Edit, Operation
from modelbuild.edit.surgery.resized import UNNAMED, Resized
from modelbuild.graph import interface, tidy, walk
from modelbuild.graph.branches import fold_branches


def _dim(value: Any) -> Any:
    return None if plain(value) in (-1, "?") else plain(value)


Size = Annotated[int, Field(strict=True, ge=1)]
Dims = list[Annotated[Size | str | None, BeforeValidator(_dim, json_schema_input_type=int | str | None)]]
"""Sizes, names of dynamic dimensions, and -1 or nothing for one with no name."""


class SetShapes(Bare[Annotated[dict[str, Dims], Field(min_length=1)]], Operation):
    """`{TENSOR: [dims]}`, as numbers or names: resizes inputs, and declares what inner tensors are."""

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        lookup.require(model, {name: (name,) for name in self.root}, in_subgraphs=True)
        tidy.tidy(model)
        edit = Edit(model)
        ports = self._new_inputs(interface.inputs(model))
        if ports == interface.inputs(model):
            model.CopyFrom(fold_branches(model))
            declarations.refresh(model, context.original)
        else:
            _resize(edit, ports, context)
        inputs = {port.name for port in ports}
        _declare(model, {name: dims for name, dims in self.root.items() if name not in inputs}, context)
        return edit

    def _new_inputs(self, ports: list[Port]) -> list[Port]:
        """A named dimension that is set in one input is set in all."""
        renamed: dict[Any, Any] = {}
        for port in ports:
            if (dims := self.root.get(port.name)) is not None and port.shape is not None:
                if len(dims) != len(port.shape):
                    raise BuildError(
                        f"the input {port} has {len(port.shape)} dimensions, not {len(dims)}.", (port.name,)
                    )
                pairs = zip(port.shape, dims, strict=True)
                renamed |= {
                    old: new for old, new in pairs if isinstance(old, str) and old not in UNNAMED and new
                }
        return [
            Port(
                port.name,
                port.dtype,
                self.root.get(port.name, port.shape and [renamed.get(d, d) for d in port.shape]),
            )
            for port in ports
        ]


def _resize(edit: Edit, ports: list[Port], context: Context) -> None:
    model, resized = edit.model, Resized(context.original, ports)
    if shapeless := [port.name for port in ports if port.shape is None]:
        raise BuildError(f"give a shape for {listed(shapeless)} too: the model declares none.")
    declarations.forget(model)
    for value, port in zip(model.graph.input, ports, strict=True):
        declarations.declare(value, port)
    drawn = [resized.draw(seed) for seed in (0, 1)]
    probes = resized.probes()
    needed = [probes.pop(symbol) for symbol in list(probes) if symbol in resized.newly_dynamic]
    if resized.old and (needed or resized.as_it_is(drawn[0]) is None):
        if mended := baked.mend(model, resized.old, drawn[0], needed, list(probes.values())):
            edit.notes.append(f"mended the size that was baked into {listed(mended, 5)}")
        declarations.forget(model)
    model.CopyFrom(fold_branches(model))
    declarations.refresh(model, context.original)
    if not context.changes_results:
        spare = [inputs for inputs in probes.values() if resized.as_it_is(inputs) is not None]
        recipe = context.original.check_inputs
        met = [*recipe.in_range(drawn[0]), *recipe.given(ports)]
        edit.expected = _expected(model, resized, [*drawn, *needed, *spare, *met])
        compared = {name for sample in edit.expected for name in sample.outputs}
        if rest := [port.name for port in interface.outputs(model) if port.name not in compared]:
            edit.warnings.append(f"the original cannot say what {listed(rest)} should be at the new size.")


def _expected(model: onnx.ModelProto, resized: Resized, drawn: list[Tensors]) -> list[Sample]:
    run = Interpreter(model)
    samples = []
    for inputs in drawn:
        outputs = resized.as_it_is(inputs)
        if outputs is None:
            shapes = {name: np.shape(value) for name, value in run(inputs).items()}
            outputs = resized.item_by_item(inputs, shapes)
        samples.append(Sample(inputs, outputs))
    return samples


def _declare(model: onnx.ModelProto, wanted: dict[str, Dims], context: Context) -> None:
    """Declare inner tensors and outputs, if running the model bears it out."""
    if not wanted:
        return
    seen = declarations.measure(model, context.original)
    for name, dims in wanted.items():
        if not declarations.fits(Port(name, "unknown", dims), seen.get(name)):
            actual = " or ".join(str(list(shape)) for _, shape in sorted(seen[name]))
            raise BuildError(
                f'the tensor "{name}" has the shape {actual} when the model runs, not {dims}. '
                "An inner tensor's shape follows from the inputs': set those.",
                (name,),
            )
    undeclared = dict(wanted)
    for graph in walk.graphs(model.graph):
        for value in (*graph.input, *graph.value_info, *graph.output):
            if value.name in wanted:
                declarations.declare(value, Port(value.name, Port.of(value).dtype, wanted[value.name]))
                undeclared.pop(value.name, None)
    for name in undeclared:
        raise BuildError(f'"{name}" is a constant, or of unknown type: its shape cannot be set.', (name,))
    declarations.refresh(model, context.original)
