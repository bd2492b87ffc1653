"""float64 constants in a graph that computes in float32."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from modelbuild.api.lazy import np, onnx
from modelbuild.edit.surgery import schemas
from modelbuild.graph import interface, walk


def find(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    """The constants to round, by the names that nodes read them under.

    Tensors that must have one type form a group. One that computes in float64 on purpose is left alone:
    it has such an input or a Cast to it or, with no float32 in it, ends in an output or a Cast.
    """
    double, single = onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT
    constants = list(_constants(model))
    if all(tensor.data_type != double for _, tensor in constants):
        return {}
    group = _groups(model)
    casts = [node for node in walk.nodes(model) if node.op_type == "Cast"]
    sources = [(value.name, value.type.tensor_type.elem_type) for value in model.graph.input]
    sources += [(node.output[0], onnx.helper.get_node_attr_value(node, "to")) for node in casts]
    outputs = [(value.name, value.type.tensor_type.elem_type) for value in model.graph.output]
    typed = [*sources, *outputs, *((name, tensor.data_type) for name, tensor in constants)]
    singles = {group.get(name, name) for name, dtype in typed if dtype == single}
    ends = [node.input[0] for node in casts] + [name for name, dtype in outputs if dtype == double]
    meant = {group.get(name, name) for name, dtype in sources if dtype == double}
    meant |= {group.get(name, name) for name in ends} - singles
    return {
        name: tensor
        for name, tensor in constants
        if tensor.data_type == double and group.get(name, name) not in meant
    }


def round_to_single(tensor: onnx.TensorProto) -> None:
    values = onnx.numpy_helper.to_array(tensor)
    limit = np.finfo(np.float32).max
    rounded = np.where(np.isfinite(values), values.clip(-limit, limit), values).astype(np.float32)
    tensor.CopyFrom(onnx.numpy_helper.from_array(rounded, tensor.name))


def _constants(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    for graph in walk.graphs(model.graph):
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        for node in graph.node:
            yield from ((node.output[0], each.t) for each in node.attribute if each.HasField("t"))


def _groups(model: onnx.ModelProto) -> dict[str, str]:
    """For each tensor, one that stands for its group."""
    neighbours = defaultdict(list)
    for tied in _ties(model):
        for name in tied[1:]:
            neighbours[tied[0]].append(name)
            neighbours[name].append(tied[0])
    group: dict[str, str] = {}
    for start in list(neighbours):
        pending = [start]
        while pending:
            if (name := pending.pop()) not in group:
                group[name] = start
                pending += neighbours[name]
    return group


def _ties(model: onnx.ModelProto) -> Iterator[list[str]]:
    """Lists of tensors that have one type."""
    opset = interface.opset(model)
    for node in walk.nodes(model):
        for body in walk.subgraphs(node):
            # Both are lined up at their ends: only a Loop's counter and condition come in front.
            for outer, inner in ((node.input, body.input), (node.output, body.output)):
                yield from ([a, b.name] for a, b in zip(outer[::-1], inner[::-1], strict=False) if a)
        if not walk.subgraphs(node) and (schema := schemas.find(node.op_type, node.domain, opset)):
            by_type = defaultdict(list)
            for parameters, tensors in ((schema.inputs, node.input), (schema.outputs, node.output)):
                for index, name in enumerate(tensors):
                    kind = schemas.type_name(parameters, index)
                    if name and "(" not in kind:
                        by_type[kind].append(name)
            yield from by_type.values()
