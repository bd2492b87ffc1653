"""The step `insert`."""

from __future__ import annotations

from typing import Self

from pydantic import model_validator

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.lazy import gs, onnx
from modelbuild.api.options import Options
from modelbuild.edit.surgery import declarations, lookup
from modelbuild.edit.surgery.editor import InPlaceEditor, rewire
from modelbuild.edit.surgery.fragment import KEY, Fragment
from modelbuild.edit.surgery.operation import Context, Edit, Operation
from modelbuild.edit.surgery.selection import label
from modelbuild.graph import names, walk


class Insert(Options, Operation):
    """Passes a tensor through a fragment."""

    fragment: str
    """ONNX text with one output. Its first input is the tensor; any other names a tensor of the model."""
    after: str | None = None
    """A tensor, or the node that gives it. All that read it get the fragment's output."""
    before: str | None = None
    """A node. It alone gets the fragment's output, as its first input."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.after is None) == (self.before is None):
            raise ValueError("say where it goes, with either `after` or `before`")
        return self

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        fragment = Fragment(self.fragment, model)
        if not fragment.inputs or len(fragment.outputs) != 1:
            raise BuildError("a fragment to insert needs an input, and just one output.", KEY)
        lookup.require(model, dict.fromkeys(fragment.inputs[1:], KEY), in_subgraphs=True)
        if self.after is None:
            editor = InPlaceEditor(model)
            self._before(editor, fragment)
        else:
            name = _tensor_name(model, self.after)
            editor = InPlaceEditor(model)
            _after(editor, fragment, name)
        declarations.refresh(editor.model(), context.original)
        return Edit(model)

    def _before(self, editor: InPlaceEditor, fragment: Fragment) -> None:
        nodes = {
            label(node): (graph, node) for graph in editor.graphs() for node in graph.nodes if node.inputs
        }
        if self.before not in nodes:
            raise BuildError(
                f'no node is named "{self.before}".\n{closest(str(self.before), nodes)}', ("before",)
            )
        graph, node = nodes[self.before]
        result = _place(editor, fragment, graph, node.inputs[0], label(node))
        rewire(node, [result, *node.inputs[1:]])


def _tensor_name(model: onnx.ModelProto, name: str) -> str:
    if name not in names.everywhere(model):
        name = next((node.output[0] for node in walk.nodes(model) if node.name == name), name)
    lookup.require(model, {name: ("after",)}, in_subgraphs=True)
    return name


def _after(editor: InPlaceEditor, fragment: Fragment, name: str) -> None:
    """A computed tensor's name moves to the fragment's output, so that the model's outputs keep theirs."""
    (tensor,) = editor.find([name], ("after",))
    graph = editor.owner(tensor)
    if tensor.inputs:
        result = _place(editor, fragment, graph, editor.detach(tensor), name)
        editor.hand_over(graph, result, tensor, is_new=result.name.startswith(f"{name}/inserted/"))
        return
    readers = list(tensor.outputs)
    result = _place(editor, fragment, graph, tensor, name)
    for node in readers:
        rewire(node, [result if each is tensor else each for each in node.inputs])


def _place(
    editor: InPlaceEditor, fragment: Fragment, graph: gs.Graph, first: gs.Tensor, where: str
) -> gs.Tensor:
    others = editor.find(fragment.inputs[1:], KEY)
    return fragment.place(editor, graph, f"{where}/inserted", [first, *others])[0]
