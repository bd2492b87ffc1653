"""Shape inference that neither copies nor serializes the weights."""

from __future__ import annotations

from contextlib import suppress

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.api.port import Port
from modelbuild.graph import walk


def skeleton(model: onnx.ModelProto) -> onnx.ModelProto:
    """A light copy in which the large initializers are inputs."""
    stubs: list[onnx.TensorProto] = []
    copy = walk.without_weights(model, lambda tensor, stub: stubs.append(stub))
    heavy = {stub.name for stub in stubs}
    listed = {value.name for value in copy.graph.input}
    copy.graph.input.extend(
        onnx.helper.make_tensor_value_info(stub.name, stub.data_type, list(stub.dims))
        for stub in stubs
        if stub.name not in listed
    )
    light = [tensor for tensor in copy.graph.initializer if tensor.name not in heavy]
    copy.graph.ClearField("initializer")
    copy.graph.initializer.extend(light)
    return copy


def infer(model: onnx.ModelProto) -> None:
    """Fill in the types and shapes that ONNX can work out, in place. What is declared is kept."""
    _take_types(model, skeleton(model))


def infer_again(model: onnx.ModelProto) -> None:
    """As `infer`, but without trusting declared sizes, which are often stale after a batch was made dynamic.

    One is kept only beside a dynamic dimension of an input, and only if inference contradicts none.
    """
    failures = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError)
    light = skeleton(model)
    if dynamic := input_dims(model):
        _forget_sizes(light, dynamic)
        with suppress(*failures):
            return _take_types(model, light, strict=True)
    _forget_sizes(light, frozenset())
    try:
        return _take_types(model, light)
    except failures as error:
        raise BuildError(f"the model is not valid: {' '.join(str(error).split())}. Try `repair`.") from None


def are_static(model: onnx.ModelProto) -> bool:
    """Whether the size of every tensor that is read is known to be fixed."""
    _take_types(light := skeleton(model), light)
    graph = light.graph
    ports = map(Port.of, (*graph.input, *graph.value_info, *graph.output))
    fixed = {port.name for port in ports if port.is_static} | {tensor.name for tensor in graph.initializer}
    read = (name for node in graph.node for name in node.input if name)
    return fixed.issuperset((*read, *(value.name for value in graph.output)))


def input_dims(model: onnx.ModelProto) -> frozenset[str]:
    """The names of the inputs' dynamic dimensions."""
    dims = (dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim)
    return frozenset(dim.dim_param for dim in dims if dim.dim_param)


def _forget_sizes(model: onnx.ModelProto, unless_beside: frozenset[str]) -> None:
    for each in walk.graphs(model.graph):
        for value in (*each.value_info, *each.output, *(() if each is model.graph else each.input)):
            dims = value.type.tensor_type.shape.dim
            if not any(dim.dim_param in unless_beside for dim in dims):
                for dim in dims:
                    dim.Clear()


def _take_types(model: onnx.ModelProto, light: onnx.ModelProto, strict: bool = False) -> None:
    inferred = onnx.shape_inference.infer_shapes(light, strict_mode=strict, data_prop=True).graph
    for field in ("node", "value_info", "output"):
        model.graph.ClearField(field)
        getattr(model.graph, field).extend(getattr(inferred, field))


def problem(model: onnx.ModelProto) -> str | None:
    """What ONNX's full checker has against the model, if anything."""
    try:
        onnx.checker.check_model(skeleton(model), full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return " ".join(str(error).split())
    return None
