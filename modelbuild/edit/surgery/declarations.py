"""Working out the types and shapes that a model declares: by inference, and by running where that stops."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.check.verify.samples import Tensors
from modelbuild.edit.surgery.interpreter import Interpreter
from modelbuild.edit.surgery.operation import Original
from modelbuild.graph import interface, shapes, tidy, walk
from modelbuild.graph.run import RunError
from modelbuild.graph.varying import varying

SHAPED_BY_ANY_INPUT = frozenset(
    {"ConstantOfShape", "If", "Loop", "NonMaxSuppression", "NonZero", "Range", "Unique"}
)
SHAPED_BY_ARGUMENTS = frozenset(
    {"AffineGrid", "CenterCropPad", "Col2Im", "Compress", "DFT", "Expand", "MaxUnpool", "OneHot", "Pad"}
    | {"Reshape", "Resize", "SequenceAt", "Slice", "Split", "SplitToSequence", "Squeeze", "STFT", "Tile"}
    | {"TopK", "Unsqueeze", "Upsample"}
)
"""Operators whose output's shape depends on the values of inputs after the first."""

Seen = set[tuple[str, tuple[int, ...]]]
"""The types and shapes that a tensor had as the model ran."""


def refresh(model: onnx.ModelProto, original: Original) -> list[str]:
    """Declare every tensor anew, in place, and return those whose old declaration was wrong.

    1. What ONNX infers comes first.
    2. A size that it cannot infer is measured, if the inputs are static and their values cannot move it.
    3. Failing both, the old declaration stays, unless a run contradicts it.
    """
    tidy.tidy(model)
    declared = forget(model)
    is_static = all(port.is_static for port in interface.inputs(model))
    values = _infer(model)
    inferred = list(map(Port.of, values))
    is_open = any(_is_open(port, declared.get(port.name), is_static) for port in inferred)
    seen = measure(model, original) if is_open else {}
    steady = _steady(model) if is_static else set()
    stale = {
        port.name: None
        for port in inferred
        if (old := declared.get(port.name)) and (_conflict(old, port) or not fits(old, seen.get(port.name)))
    }
    for value, port in zip(values, inferred, strict=True):
        # Once one declaration is known to be wrong, those that no run confirmed are suspect too.
        is_trusted = port.name not in stale and (port.name in seen or not stale)
        old = declared.get(port.name) if is_trusted else None
        declare(value, _merged(port, _measured(port.name, seen, port.name in steady), old))
    if list(map(Port.of, values)) != inferred:
        _infer(model)
    for graph in walk.graphs(model.graph):
        _drop_needless(graph)
    return list(stale)


def set_outputs(model: onnx.ModelProto, names: list[str], original: Original) -> None:
    """Make these tensors the outputs, with their types and shapes, and drop what they do not need."""
    graph = model.graph
    known = {value.name: value for value in (*graph.value_info, *graph.output, *graph.input)}
    graph.ClearField("output")
    graph.output.extend(known.get(name, onnx.ValueInfoProto(name=name)) for name in dict.fromkeys(names))
    refresh(model, original)


def forget(model: onnx.ModelProto) -> dict[str, Port]:
    """Drop, and return, all that is declared about tensors but the model's inputs."""
    declared = {}
    for value in _all_declared(model):
        if value.type.HasField("tensor_type"):
            declared[value.name] = Port.of(value)
            value.type.tensor_type.ClearField("shape")
    for graph in walk.graphs(model.graph):
        graph.ClearField("value_info")
        given = {value.name: value for value in graph.input}
        for tensor in graph.initializer:
            given[tensor.name] = onnx.helper.make_tensor_value_info(
                tensor.name, tensor.data_type, tensor.dims
            )
        for value in graph.output:
            if value.name in given:
                value.CopyFrom(given[value.name])
            elif value.type.HasField("tensor_type"):
                value.ClearField("type")
    for value in model.graph.input:
        # Paddle writes -1 for a dynamic size, and inference would calculate with it.
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_value < 0:
                dim.Clear()
    return declared


def declare(value: onnx.ValueInfoProto, port: Port) -> None:
    if port.dtype != "unknown":
        dtype = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, port.shape))


def measure(model: onnx.ModelProto, original: Original) -> dict[str, Seen]:
    """What each tensor was on the samples. Nothing, if the model does not run."""
    recorder = _Recorder(model)
    with contextlib.suppress(RunError):
        original.record(recorder, interface.inputs(model))
    return dict(recorder.seen)


def fits(port: Port, seen: Seen | None) -> bool:
    """Whether the declaration holds for every run."""
    return not any(_conflict(port, Port(port.name, dtype, list(shape))) for dtype, shape in seen or ())


class _Recorder(Interpreter):
    """Keeps what it saw in the runs that came to an end."""

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__(model)
        self.seen: dict[str, Seen] = defaultdict(set)
        self._run: set[tuple[str, Any, tuple[int, ...]]] = set()

    def __call__(self, inputs: Tensors) -> dict[str, Any]:
        self._run.clear()
        outputs = super().__call__(inputs)
        for name, dtype, shape in self._run:
            self.seen[name].add((dtype.name, shape))
        return outputs

    def observe(self, name: str, value: np.ndarray) -> None:
        self._run.add((name, value.dtype, value.shape))


def _all_declared(model: onnx.ModelProto) -> Iterator[onnx.ValueInfoProto]:
    """The declaration of each tensor that the model computes. An empty one is added where there is none."""
    for graph in walk.graphs(model.graph):
        known = {value.name for value in (*graph.value_info, *graph.output)}
        made = (name for node in graph.node for name in node.output)
        graph.value_info.extend(onnx.ValueInfoProto(name=name) for name in made if name and name not in known)
        yield from graph.value_info
        yield from graph.output
        for node in graph.node:
            for body in walk.subgraphs(node):
                # onnxruntime needs the shapes of a Loop's counter and condition, which never change.
                yield from body.input[2 if node.op_type == "Loop" else 0 :]


def _infer(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """ONNX's inference, without the names `unk__N` that it invents: an old declaration may use them too."""

    def dims(values: Iterable[onnx.ValueInfoProto]) -> Iterator[onnx.TensorShapeProto.Dimension]:
        return (dim for value in values for dim in value.type.tensor_type.shape.dim if dim.dim_param)

    graphs = walk.graphs(model.graph)
    known = {dim.dim_param for g in graphs for dim in dims((*g.input, *g.value_info, *g.output))}
    for graph in walk.graphs(model.graph):
        _drop_needless(graph)
    shapes.infer(model)
    values = list(_all_declared(model))
    for dim in dims(values):
        if dim.dim_param not in known:
            dim.Clear()
    return values


def _drop_needless(graph: onnx.GraphProto) -> None:
    """Drop the inner declarations that say nothing, or repeat an output's."""
    outputs = {value.name for value in graph.output}
    typed = [value for value in graph.value_info if value.HasField("type") and value.name not in outputs]
    graph.ClearField("value_info")
    graph.value_info.extend(typed)


def _is_open(inferred: Port, old: Port | None, is_static: bool) -> bool:
    """Whether a run could tell more than inference did."""
    if inferred.shape is None or (is_static and not inferred.is_static):
        return True
    pairs = zip(inferred.shape, old.shape or (), strict=False) if old else ()
    return any(dim is None and isinstance(was, int) for dim, was in pairs)


def _conflict(old: Port, new: Port) -> bool:
    if "unknown" not in (old.dtype, new.dtype) and old.dtype != new.dtype:
        return True
    if old.shape is None or new.shape is None:
        return False
    return len(old.shape) != len(new.shape) or any(
        isinstance(was, int) and now is not None and was != now
        for was, now in zip(old.shape, new.shape, strict=True)
    )


def _measured(name: str, seen: dict[str, Seen], is_steady: bool) -> Port | None:
    """The type and the rank, and the sizes only if they are sure to stay."""
    if name not in seen:
        return None
    (dtype, shape), *others = sorted(seen[name])
    if any(len(other) != len(shape) for _, other in others):
        return Port(name, dtype, None)
    return Port(name, dtype, list(shape) if is_steady and not others else [None] * len(shape))


def _merged(first: Port, *others: Port | None) -> Port:
    """Of each detail, what the first that knows it says."""
    ports = [port for port in (first, *others) if port]
    dtype = next((port.dtype for port in ports if port.dtype != "unknown"), "unknown")
    known = [port.shape for port in ports if port.shape is not None]
    if not known:
        return Port(first.name, dtype, None)
    columns = zip(*(shape for shape in known if len(shape) == len(known[0])), strict=True)
    return Port(first.name, dtype, [next((dim for dim in dims if dim is not None), None) for dims in columns])


def _steady(model: onnx.ModelProto) -> set[str]:
    """The tensors of the main graph whose shapes do not depend on the inputs' values."""
    from_values = varying(model)
    unsteady: set[str] = set()
    for node in model.graph.node:
        reads = walk.reads(node)
        if node.op_type in SHAPED_BY_ANY_INPUT:
            deciding = reads
        else:
            takes_arguments = node.op_type in SHAPED_BY_ARGUMENTS or node.op_type.startswith("Reduce")
            deciding = reads[1:] if takes_arguments else []
        if not (from_values.isdisjoint(deciding) and unsteady.isdisjoint(reads)):
            unsteady.update(node.output)
    return {name for node in model.graph.node for name in node.output} - unsteady
