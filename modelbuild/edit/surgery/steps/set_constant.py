"""The step `set_constant`."""

from __future__ import annotations

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.lazy import np, onnx
from modelbuild.api.options import Options
from modelbuild.api.port import Port
from modelbuild.check.verify.samples import Sample
from modelbuild.edit.surgery import declarations
from modelbuild.edit.surgery.numbers import Value, as_array
from modelbuild.edit.surgery.operation import Context, Edit, Operation
from modelbuild.graph import interface, names, tidy, walk
from modelbuild.graph.run import Session


class SetConstant(Options, Operation):
    """Gives a constant a new value, or turns an input into a constant."""

    name: str
    """An initializer, a Constant node or its output, or an input."""
    value: Value
    """A number, which fills the tensor, or lists of numbers. The type stays."""

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        edit = Edit(model)
        constants = _constants(model)
        inputs = {port.name: port for port in interface.inputs(model)}
        if self.name in inputs:
            edit.expected = self._freeze(model, inputs[self.name], context)
        elif self.name in constants:
            for tensor in constants[self.name]:
                dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
                value = as_array(self.value, dtype, tuple(tensor.dims))
                tensor.CopyFrom(onnx.numpy_helper.from_array(value, tensor.name))
        elif self.name in names.everywhere(model):
            raise BuildError(
                f'"{self.name}" is computed. Fold it with `simplify`, or use `replace`.', ("name",)
            )
        else:
            raise BuildError(
                f'no constant is named "{self.name}".\n{closest(self.name, constants)}', ("name",)
            )
        declarations.refresh(model, context.original)
        return edit

    def _freeze(self, model: onnx.ModelProto, port: Port, context: Context) -> list[Sample]:
        """Returns what the original gives when it is sent the value."""
        shape = tuple(dim if isinstance(dim, int) else 1 for dim in port.shape or ())
        value = as_array(self.value, np.dtype(port.dtype), shape)
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
        tidy.tidy(model)
        if context.changes_results:
            return []
        session = Session(context.original.folder)
        return context.original.record(
            lambda inputs: session({**inputs, port.name: value}), interface.inputs(model)
        )


def _constants(model: onnx.ModelProto) -> dict[str, list[onnx.TensorProto]]:
    """By every name that they go by. The two branches of an If may use the same."""
    found: dict[str, list[onnx.TensorProto]] = {}
    for graph in walk.graphs(model.graph):
        for tensor in graph.initializer:
            found.setdefault(tensor.name, []).append(tensor)
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].name != "sparse_value":
                for name in {node.output[0], node.name} - {""}:
                    found.setdefault(name, []).append(_as_tensor(node.attribute[0]))
    return found


def _as_tensor(attribute: onnx.AttributeProto) -> onnx.TensorProto:
    """The value of a Constant node. One that is written `value_ints` or the like becomes a tensor."""
    if attribute.name != "value":
        dtype = np.float32 if attribute.name.startswith("value_float") else None
        value = np.array(onnx.helper.get_attribute_value(attribute), dtype)
        attribute.CopyFrom(onnx.helper.make_attribute("value", onnx.numpy_helper.from_array(value)))
    return attribute.t
