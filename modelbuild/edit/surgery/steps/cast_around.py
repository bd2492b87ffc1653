"""The step `cast_around`."""

from __future__ import annotations

import math
from typing import Any, Literal

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import gs, np, onnx
from modelbuild.api.options import Options
from modelbuild.edit.surgery import declarations, schemas
from modelbuild.edit.surgery.bounds import Bounds
from modelbuild.edit.surgery.editor import InPlaceEditor, rewire
from modelbuild.edit.surgery.operation import Context, Edit, Operation
from modelbuild.edit.surgery.selection import Nodes, label
from modelbuild.graph import interface
from modelbuild.graph.edit import Builder, constant

EXACT_IN_FP16 = 2048


class CastAround(Options, Operation):
    """Lets nodes compute in another type: their data is cast to it, and their results back."""

    nodes: Nodes
    """The nodes. Inputs that cannot have the type, such as shapes and indices, are left alone."""
    to: Literal["float32", "float16", "float64", "float", "int32", "int64"] = "float32"
    """The type. `float` is float32."""

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        selected = self.nodes.find(model)
        declarations.refresh(model, context.original)
        dtype = np.dtype("float32" if self.to == "float" else self.to)
        editor = InPlaceEditor(model)
        bounds = Bounds(editor.graph)
        planned = [
            (node, builder, _operands(node, dtype, interface.opset(model)))
            for node, builder in editor.nodes()
            if selected.has(node)
        ]
        risks = [
            _risk(node, inputs, outputs, bounds)
            for node, _, (inputs, outputs) in planned
            if dtype.kind == "f"
        ]
        warnings = []
        if any(risks):
            warnings.append(
                f"integers can pass {EXACT_IN_FP16}, past which FP16 does not hold them exactly, in "
                f"{listed(filter(None, risks), 5)}. A device that computes in FP16 may get other results "
                "than this check did."
            )
        if not any(inputs for *_, (inputs, _) in planned):
            there = listed((label(node) for node, *_ in planned), 5)
            warnings.append(f"nothing was cast: {there} cannot take {dtype}, or has it already.")
        for node, builder, (inputs, outputs) in planned:
            _wrap(editor, builder, node, inputs, outputs, dtype)
        return Edit(editor.model(), warnings=warnings)


def _operands(node: gs.Node, dtype: Any, opset: int) -> tuple[list[int], list[int]]:
    """The positions of the inputs to cast, and of the outputs whose type follows theirs."""
    schema = schemas.find(node.op, node.domain, opset)
    if schema is None or any(node.subgraphs()):
        raise BuildError(f'the {node.op} "{label(node)}" cannot be given other types.', ("nodes",))
    wanted = f"tensor({onnx.TensorProto.DataType.Name(_code(dtype)).lower()})"
    able = {each.type_param_str for each in schema.type_constraints if wanted in each.allowed_type_strs}
    inputs = [
        index
        for index, tensor in enumerate(node.inputs)
        if tensor.name and schemas.type_name(schema.inputs, index) in able and tensor.dtype != dtype
    ]
    changed = {schemas.type_name(schema.inputs, index) for index in inputs}
    outputs = [
        index
        for index, tensor in enumerate(node.outputs)
        if tensor.name and schemas.type_name(schema.outputs, index) in changed
    ]
    for tensor in (node.outputs[index] for index in outputs):
        if tensor.dtype is None:
            raise BuildError(
                f'the type of "{tensor.name}" is unknown, so it cannot be cast back.', ("nodes",)
            )
    return inputs, outputs


def _risk(node: gs.Node, inputs: list[int], outputs: list[int], bounds: Bounds) -> str | None:
    tensors = [*(node.inputs[index] for index in inputs), *(node.outputs[index] for index in outputs)]
    integers = [tensor for tensor in tensors if tensor.dtype is None or np.dtype(tensor.dtype).kind in "iu"]
    largest = max(map(bounds, integers), default=0)
    if largest <= EXACT_IN_FP16:
        return None
    return f"{label(node)} ({'no known bound' if math.isinf(largest) else f'up to {largest:.0f}'})"


def _wrap(
    editor: InPlaceEditor, b: Builder, node: gs.Node, inputs: list[int], outputs: list[int], dtype: Any
) -> None:
    def cast(tensor: gs.Tensor) -> gs.Tensor:
        value = constant(tensor)
        return b.op("Cast", tensor, to=_code(dtype)) if value is None else b.tensor(value.astype(dtype))

    rewire(node, [cast(tensor) if index in inputs else tensor for index, tensor in enumerate(node.inputs)])
    for tensor in [node.outputs[index] for index in outputs]:
        result = editor.detach(tensor)
        result.dtype = dtype
        b.op("Cast", result, to=_code(tensor.dtype)).inputs[0].outputs = [tensor]


def _code(dtype: Any) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
