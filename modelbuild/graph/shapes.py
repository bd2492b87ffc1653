"""Shape inference that neither copies nor serializes the weights."""

from __future__ import annotations

from modelbuild.api.lazy import onnx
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
    inferred = onnx.shape_inference.infer_shapes(skeleton(model), data_prop=True).graph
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
