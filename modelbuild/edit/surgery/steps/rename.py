"""The step `rename`."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.check.verify.samples import Sample, Tensors
from modelbuild.edit.surgery import lookup
from modelbuild.edit.surgery.operation import Bare, Context, Edit, Operation
from modelbuild.graph import names, walk

Name = Annotated[str, Field(min_length=1)]


class Rename(Bare[Annotated[dict[str, Name], Field(min_length=1)]], Operation):
    """`{OLD: NEW}`: renames tensors, all at once. A name that only a node has renames the node."""

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        tensors = names.everywhere(model)
        nodes = {node.name for node in walk.nodes(model)}
        of_nodes = {old: new for old, new in self.root.items() if old in nodes and old not in tensors}
        of_tensors = {old: new for old, new in self.root.items() if old not in of_nodes}
        lookup.require(model, {old: (old,) for old in of_tensors}, in_subgraphs=True)
        _require_free(of_tensors, tensors, "tensor")
        _require_free(of_nodes, nodes, "node")
        names.rename(model.graph, of_tensors)
        for node in walk.nodes(model):
            if node.name in of_nodes:
                node.name = of_nodes[node.name]

        def renamed(values: Tensors) -> Tensors:
            return {of_tensors.get(name, name): value for name, value in values.items()}

        before = context.samples()
        return Edit(model, expected=[Sample(renamed(each.inputs), renamed(each.outputs)) for each in before])


def _require_free(new_names: dict[str, str], present: set[str], kind: str) -> None:
    taken = present - new_names.keys()
    for old, new in new_names.items():
        if new in taken:
            raise BuildError(
                f'another {kind} is named "{new}". Rename that too, or choose another name.', (old,)
            )
        taken.add(new)
