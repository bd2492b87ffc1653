"""A .tflite file, from its flatbuffer. It need not be one that LiteRT can run."""

from __future__ import annotations

import math
import struct
from pathlib import Path
from typing import Any

from modelbuild.api.description import SHOWN, Description, Node, TensorInfo, elements
from modelbuild.api.lazy import np
from modelbuild.graph import files
from modelbuild.targets.tflite import litert

_ENUMS = {"fusedActivationFunction": "ActivationFunctionType", "padding": "Padding"}
_NUMBERS = ("float16", "float32", "int8", "uint8", "int16", "int32", "int64", "bool")


def describe(path: Path) -> Description:
    content = litert.read(path)
    try:
        return _describe(content)
    except (struct.error, LookupError, TypeError, ValueError, MemoryError):
        raise files.not_a_model(path, "a TFLite model") from None


def _describe(content: bytes) -> Description:
    from modelbuild.targets.tflite.flatbuffer import ABSENT, Flatbuffer

    file = Flatbuffer(content)
    tables = [[_tensor(file.model, each) for each in graph.tensors] for graph in file.model.subgraphs]
    nodes = []
    for number, (graph, tensors) in enumerate(zip(file.model.subgraphs, tables, strict=True)):
        within = (graph.name or b"%d" % number).decode(errors="replace") if number else None
        for operator in graph.operators or ():
            inputs, outputs = (
                [
                    TensorInfo("", "unknown", None) if index == ABSENT else tensors[index]
                    for index in _list(indices)
                ]
                for indices in (operator.inputs, operator.outputs)
            )
            # Operators have no names, so each goes by its first output's.
            name = outputs[0].name if outputs else ""
            nodes.append(Node(name, file.kind(operator), inputs, outputs, _options(operator), within))
    inputs, outputs = (
        [tables[0][i] for i in _list(ports)] for ports in (file.graph.inputs, file.graph.outputs)
    )
    facts = {"producer": (file.model.description or b"").decode(errors="replace")}
    parameters = elements(tensor for tensors in tables for tensor in tensors if tensor.constant)
    return Description("tflite", inputs, outputs, facts, nodes, parameters)


def _list(vector: Any) -> list[Any]:
    """A vector, which may be absent, a list or an array."""
    return [] if vector is None else np.asarray(vector).tolist()


def _tensor(model: Any, tensor: Any) -> TensorInfo:
    from modelbuild.targets.tflite.flatbuffer import DTYPES

    dims, dtype = _list(tensor.shapeSignature) or _list(tensor.shape), DTYPES.get(tensor.type, "unknown")
    data = model.buffers[tensor.buffer].data
    is_constant = data is not None and len(data) > 0
    is_shown = is_constant and math.prod(dims) <= SHOWN and dtype in _NUMBERS and not tensor.sparsity
    return TensorInfo(
        (tensor.name or b"").decode(errors="replace"),
        dtype,
        [dim if dim >= 0 else None for dim in dims],
        is_constant,
        np.frombuffer(data, dtype, math.prod(dims)).reshape(dims).tolist() if is_shown else None,
        _quantization(tensor.quantization),
    )


def _quantization(grid: Any) -> dict[str, Any] | None:
    if not grid or not (scales := _list(grid.scale)):
        return None
    if len(scales) > 1:
        return {"scales": len(scales), "axis": grid.quantizedDimension}
    return {"scale": scales[0], "zero_point": (_list(grid.zeroPoint) or [0])[0]}


def _options(operator: Any) -> dict[str, Any]:
    from ai_edge_litert import schema_py_generated as schema

    options = dict(vars(operator.builtinOptions)) if operator.builtinOptions else {}
    for key, value in options.items():
        if key in _ENUMS and isinstance(value, int):
            names = {
                code: name for name, code in vars(getattr(schema, _ENUMS[key])).items() if name.isupper()
            }
            options[key] = names.get(value, value)
        elif isinstance(value, np.ndarray):
            options[key] = value.tolist()
    return options
