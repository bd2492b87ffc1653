"""Keeping to the INT8 kernels that TFLite Micro has, which are fewer than LiteRT's."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from modelbuild.api.lazy import np

if TYPE_CHECKING:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

KERNELS = set(
    """
    ABS ADD ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND BROADCAST_TO CAST CONCATENATION
    CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DIV ELU EMBEDDING_LOOKUP EQUAL EXPAND_DIMS FILL FULLY_CONNECTED
    GATHER GATHER_ND GREATER GREATER_EQUAL HARD_SWISH LEAKY_RELU LESS LESS_EQUAL LOGICAL_AND LOGICAL_NOT
    LOGICAL_OR LOGISTIC LOG_SOFTMAX MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NOT_EQUAL PACK PAD PADV2
    PRELU QUANTIZE REDUCE_MAX REDUCE_MIN RELU RELU6 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2
    RSQRT SELECT_V2 SHAPE SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQUARED_DIFFERENCE
    SQUEEZE STRIDED_SLICE SUB SUM TANH TRANSPOSE TRANSPOSE_CONV UNPACK
    """.split()  # noqa: SIM905
)
MOST_AXES = 5
MOST_JOINED = 10
"""The inputs of a concatenation."""
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "CEIL": lambda x: np.ceil(x),
    "COS": lambda x: np.cos(x),
    "EXP": lambda x: np.exp(x),
    "FLOOR": lambda x: np.floor(x),
    "GELU": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "LOG": lambda x: np.log(x),
    "ROUND": lambda x: np.rint(x),
    "SIGN": lambda x: np.sign(x),
    "SIN": lambda x: np.sin(x),
    "SQRT": lambda x: np.sqrt(x),
}
"""Those that become a table of their 256 results."""
ON_NPU = {"EXP", "GELU", "LOG"}
"""LiteRT has INT8 kernels for these, and an NPU's compiler makes its own tables of them."""


def simplify(file: Flatbuffer) -> None:
    """In a float file, write divisions, squares and negations as products."""
    from ai_edge_litert.schema_py_generated import MulOptionsT

    producers = {index: operator for operator in file.graph.operators for index in operator.outputs}
    operators = []
    for operator in file.graph.operators:
        kind, (x, *rest), result = file.kind(operator), operator.inputs, operator.outputs[0]
        factor, name = None, f"{file.name(result)}/factor"
        if file.dtype(result) != "float32":
            pass
        elif kind == "NEG":
            factor = file.add_constant(name, np.array([-1], np.float32))
        elif kind == "SQUARE" or (kind == "POW" and _is_all(file, rest[0], 2)):
            factor = x
        elif kind == "POW" and _is_all(file, rest[0], 0.5):
            operator = producers[result] = file.operator("SQRT", [x], [result])
        elif kind == "DIV" and file.is_constant(rest[0]):
            factor = file.add_constant(
                name, np.asarray(1 / file.values(rest[0]).reshape(file.shape(rest[0])))
            )
        elif kind == "DIV" and rest[0] in producers and file.kind(root := producers[rest[0]]) == "SQRT":
            factor = file.add_like(rest[0], name)
            operators.append(file.operator("RSQRT", root.inputs, [factor]))
        if factor is not None:
            activation = getattr(operator.builtinOptions, "fusedActivationFunction", 0)
            operator = file.operator("MUL", [x, factor], [result], MulOptionsT(activation))
        operators.append(operator)
    file.graph.operators = operators
    file.drop_unread_operators()


def _is_all(file: Flatbuffer, index: int, value: float) -> bool:
    return file.is_constant(index) and bool((file.values(index) == value).all())


def fix_shapes(file: Flatbuffer, shapes: Mapping[int, list[int]]) -> None:
    """onnx2tf marks some sizes as dynamic that are not. A microcontroller plans its memory ahead."""
    for index, tensor in enumerate(file.tensors):
        tensor.shape, tensor.shapeSignature = shapes[index], None


def replace_missing(file: Flatbuffer, for_npu: bool) -> None:
    """In an INT8 file: a function becomes a table, a clamp a rescaling that saturates, a tiling a join."""
    operators = []
    for operator in file.graph.operators:
        kind = file.kind(operator)
        if not file.is_quantized(operator.outputs[0]) or (for_npu and kind in ON_NPU):
            operators.append(operator)
        elif kind in FUNCTIONS:
            operators += _table(file, FUNCTIONS[kind], operator.inputs[0], operator.outputs[0])
        elif kind in ("RELU_0_TO_1", "RELU_N1_TO_1") and _saturates(file, operator, kind):
            operators.append(file.operator("QUANTIZE", operator.inputs, operator.outputs))
        elif kind == "TILE" and (joined := _joined(file, operator.inputs[0], operator.outputs[0])):
            operators += joined
        else:
            operators.append(operator)
    file.graph.operators = operators


def _table(file: Flatbuffer, function: Callable[[Any], Any], source: int, result: int) -> list[Any]:
    from ai_edge_litert.schema_py_generated import AddOptionsT, GatherOptionsT

    (scale, zero), (new_scale, new_zero), name = file.steps(source), file.steps(result), file.name(result)
    with np.errstate(all="ignore"):
        results = np.nan_to_num(function((np.arange(-128, 128) - zero) * scale) / new_scale)
    table = file.add_constant(
        f"{name}/table", np.clip(np.rint(results) + new_zero, -128, 127).astype(np.int8)
    )
    file.set_steps(table, file.steps(result))
    signed, index = (file.add_like(source, f"{name}/{part}", "int32") for part in ("signed", "index"))
    return [
        file.operator("CAST", [source], [signed]),
        file.operator(
            "ADD",
            [signed, file.add_constant(f"{name}/first", np.array([128], np.int32))],
            [index],
            AddOptionsT(),
        ),
        file.operator("GATHER", [table, index], [result], GatherOptionsT()),
    ]


def _saturates(file: Flatbuffer, clamp: Any, kind: str) -> bool:
    """Whether the result's steps end where the clamp does, give or take one."""
    scale, zero = file.steps(clamp.outputs[0])
    return (126 - zero) * scale <= 1 and (-127 - zero) * scale >= (0 if kind == "RELU_0_TO_1" else -1)


def _joined(file: Flatbuffer, source: int, result: int) -> list[Any]:
    from ai_edge_litert.schema_py_generated import ConcatenationOptionsT

    operators, shape = [], file.shape(result)
    for axis, (old, new) in enumerate(zip(file.shape(source), shape, strict=True)):
        if new > old:
            joined = file.add_like(source, f"{file.name(result)}/{axis}")
            file.tensors[joined].shape = [*shape[: axis + 1], *file.shape(source)[axis + 1 :]]
            file.set_steps(joined, file.steps(result))
            options = ConcatenationOptionsT(axis)
            operators.append(file.operator("CONCATENATION", [source] * (new // old), [joined], options))
            source = joined
    if operators:
        operators[-1].outputs = [result]
    return operators


def missing(file: Flatbuffer, for_npu: bool) -> list[str]:
    """The operators that TFLite Micro cannot run, by their outputs' names."""
    known = KERNELS | ON_NPU if for_npu else KERNELS
    return [
        f"{file.name(operator.outputs[0])} ({file.kind(operator)})"
        for operator in file.graph.operators
        if file.kind(operator) not in known
        or (file.kind(operator) != "RESHAPE" and len(file.shape(operator.outputs[0])) > MOST_AXES)
        or (file.kind(operator) == "CONCATENATION" and len(operator.inputs) > MOST_JOINED)
    ]
