"""The step `replace`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from modelbuild.api.errors import BuildError, Key, listed
from modelbuild.api.lazy import gs, onnx
from modelbuild.api.options import Many, Options
from modelbuild.edit.surgery import declarations, lookup
from modelbuild.edit.surgery.editor import InPlaceEditor
from modelbuild.edit.surgery.fragment import KEY, Fragment
from modelbuild.edit.surgery.operation import Context, Edit, Operation
from modelbuild.edit.surgery.selection import Nodes, label


class Replace(Options, Operation):
    """Puts a fragment in the place of nodes, or of all that lies between some tensors."""

    fragment: str
    """ONNX text."""
    nodes: Nodes | None = None
    """Each gets a copy of the fragment, whose inputs and outputs are the node's, in order."""
    inputs: Many[str] | None = None
    """The tensors that the fragment reads, in order. When left out: those with its inputs' names."""
    outputs: Many[str] | None = None
    """The tensors that the fragment now gives, in order. When left out: those with its outputs' names."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.nodes and (self.inputs or self.outputs):
            raise ValueError("say where it goes with either `nodes`, or `inputs` and `outputs`")
        return self

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        fragment = Fragment(self.fragment, model)
        if self.nodes:
            selected = self.nodes.find(model)
            editor = InPlaceEditor(model)
            for graph in editor.graphs():
                for node in list(filter(selected.has, graph.nodes)):
                    _replace_node(editor, fragment, graph, node)
        else:
            inputs = _ends(model, "inputs", self.inputs, fragment.inputs)
            outputs = _ends(model, "outputs", self.outputs, fragment.outputs)
            editor = InPlaceEditor(model)
            targets = editor.find(outputs, ("outputs",))
            if given := [tensor.name for tensor in targets if not tensor.inputs]:
                raise BuildError(
                    f"no node gives {listed(given)}. Use `insert` or `set_constant`.", ("outputs",)
                )
            sources = editor.find(inputs, ("inputs",))
            _substitute(editor, fragment, editor.owner(targets[0]), outputs[0], sources, targets)
        declarations.refresh(editor.model(), context.original)
        return Edit(model)


def _ends(model: onnx.ModelProto, field: str, given: list[str] | None, own: list[str]) -> list[str]:
    if given is not None and len(given) != len(own):
        raise BuildError(f"the fragment has {len(own)} {field} ({listed(own)}), not {len(given)}.", (field,))
    keys: dict[str, Key] = dict.fromkeys(own, KEY) if given is None else lookup.at((field,), given)
    lookup.require(model, keys, in_subgraphs=True)
    return own if given is None else given


def _replace_node(editor: InPlaceEditor, fragment: Fragment, graph: gs.Graph, node: gs.Node) -> None:
    """The fragment may leave out the node's last inputs, and those of its last outputs that nothing uses."""
    inputs, outputs = len(fragment.inputs), len(fragment.outputs)
    unused = (
        y for y in node.outputs[outputs:] if not y.outputs and all(y is not port for port in graph.outputs)
    )
    if inputs > len(node.inputs) or outputs + len(list(unused)) != len(node.outputs):
        raise BuildError(
            f'the {node.op} "{label(node)}" has {len(node.inputs)} inputs and {len(node.outputs)} outputs, '
            f"but the fragment has {inputs} and {outputs}.",
            KEY,
        )
    _substitute(editor, fragment, graph, label(node), node.inputs[:inputs], node.outputs[:outputs])


def _substitute(
    editor: InPlaceEditor,
    fragment: Fragment,
    graph: gs.Graph,
    where: str,
    inputs: Sequence[gs.Tensor],
    outputs: Sequence[gs.Variable],
) -> None:
    # The old nodes go in the clean-up, unless something else still needs them.
    old = {id(tensor): editor.detach(tensor) for tensor in outputs if tensor.name}
    inputs = [old.get(id(tensor), tensor) for tensor in inputs]
    results = fragment.place(editor, graph, where, inputs)
    for result, tensor in zip(results, outputs, strict=True):
        if tensor.name:
            editor.hand_over(graph, result, tensor, is_new=all(result is not each for each in inputs))
