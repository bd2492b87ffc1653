"""The step `infer_shapes`."""

from __future__ import annotations

from modelbuild.api.errors import listed
from modelbuild.api.lazy import onnx
from modelbuild.api.port import Port
from modelbuild.edit.surgery import declarations
from modelbuild.edit.surgery.operation import Bare, Context, Edit, Operation
from modelbuild.edit.surgery.steps.set_shapes import Dims, SetShapes


class InferShapes(Bare[dict[str, Dims]], Operation):
    """Declares each tensor's type and shape. Given `{TENSOR: [dims]}`, it first does `set_shapes`."""

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        if self.root:
            return SetShapes(self.root).apply(model, context)
        stale = declarations.refresh(model, context.original)
        notes = [f"corrected {listed(stale, 5)}"] if stale else []
        values = (*model.graph.value_info, *model.graph.output)
        if unknown := [
            port.name for port in map(Port.of, values) if port.shape is None or None in port.shape
        ]:
            notes.append(f"sizes stay unknown in {listed(unknown, 5)}")
        return Edit(model, notes)
