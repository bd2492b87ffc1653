"""The version of an operator: the oldest kernel that takes its types and options.

A runtime refuses a version that it lacks. Stamped too low, an old one runs the file and computes nonsense.
The numbers are those of TensorFlow's converter, for float, INT8 and plain integer tensors.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

_SECOND_FOR_INT8 = """
    ABS ADD ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND CONCATENATION DEPTH_TO_SPACE
    DEQUANTIZE EQUAL EXP FLOOR_MOD GATHER GELU GREATER GREATER_EQUAL L2_NORMALIZATION LESS LESS_EQUAL LOG
    LOGISTIC LOG_SOFTMAX MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NOT_EQUAL PACK PAD PADV2 REDUCE_MAX
    REDUCE_MIN REDUCE_PROD RELU RELU6 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RSQRT SLICE SOFTMAX
    SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARED_DIFFERENCE STRIDED_SLICE SUB SUM TANH TOPK_V2
    TRANSPOSE TRANSPOSE_CONV UNPACK
""".split()  # noqa: SIM905
BY_TYPE = {
    "int8": dict.fromkeys(_SECOND_FOR_INT8, 2)
    | dict.fromkeys(("BROADCAST_TO", "CONV_2D", "DEPTHWISE_CONV_2D", "FLOOR_DIV", "REVERSE_V2", "TILE"), 3)
    | {"FULLY_CONNECTED": 4},
    "uint8": {"ABS": 2, "GELU": 2, "RELU": 2, "UNPACK": 2},
    "int32": {"ABS": 5, "SIGN": 2, "SPLIT": 3},
    "int64": {"ADD": 4, "MUL": 5, "RANGE": 2, "SUB": 4},
    "bool": dict.fromkeys(("ARG_MAX", "ARG_MIN", "GATHER", "STRIDED_SLICE", "TRANSPOSE", "UNPACK"), 3)
    | {"GATHER_ND": 5, "PAD": 5, "PADV2": 5, "REVERSE_V2": 2},
    "float16": {"DEQUANTIZE": 3},
    "float32": {"FLOOR_DIV": 2},
}
"""By the type of the operator's data."""
DATA = {"SPLIT": 1, "TRANSPOSE_CONV": 2}
"""Which input that is, where it is not the first."""
CASTS = {"uint32": 2, "int8": 3, "uint16": 4, "float16": 5, "float64": 5}
"""By the type on either side."""
ABOVE_RANK_4 = {"PAD": 4, "PADV2": 4, "SELECT": 3, "SLICE": 5, "STRIDED_SLICE": 4, "TRANSPOSE": 4}
BROADCASTS_ABOVE_RANK_4 = {"DIV": 2, "MAXIMUM": 3, "MINIMUM": 3, "SUB": 3}
BY_OPTION = {
    "FULLY_CONNECTED": {"keepNumDims": 5},
    "GATHER": {"batchDims": 5},
    "RESIZE_BILINEAR": {"halfPixelCenters": 3},
    "RESIZE_NEAREST_NEIGHBOR": {"alignCorners": 3, "halfPixelCenters": 3},
    "STRIDED_SLICE": {"ellipsisMask": 6, "newAxisMask": 6, "offset": 8},
    "TRANSPOSE_CONV": {"fusedActivationFunction": 4},
}


def version(kind: str, options: Any, inputs: list[Any], outputs: list[Any], dtypes: dict[int, str]) -> int:
    """`inputs` and `outputs` are the schema's tensors, without absent ones. `dtypes` names their types."""
    return max(_reasons(kind, options, inputs, outputs, dtypes), default=1) if inputs else 1


def _reasons(
    kind: str, options: Any, inputs: list[Any], outputs: list[Any], dtypes: dict[int, str]
) -> Iterator[int]:
    dtype = dtypes[inputs[DATA.get(kind, 0)].type]
    shapes = [[] if tensor.shape is None else list(tensor.shape) for tensor in inputs]
    rank = max(map(len, shapes))
    yield BY_TYPE.get(dtype, {}).get(kind, 1)
    yield from (number for name, number in BY_OPTION.get(kind, {}).items() if getattr(options, name, 0))
    if rank > 4:
        yield ABOVE_RANK_4.get(kind, 1)
        yield BROADCASTS_ABOVE_RANK_4.get(kind, 1) if shapes[0] != shapes[-1] else 1
    match kind:
        case "BROADCAST_TO":
            yield 2
        case "CAST":
            yield from (CASTS.get(dtypes[tensor.type], 1) for tensor in (*inputs, *outputs))
        case "CONV_2D" if shapes[0][-1:] != shapes[1][-1:] and len(shapes[0]) == 4:
            yield 6  # in groups
        case "DEPTHWISE_CONV_2D" if options and (options.dilationWFactor, options.dilationHFactor) != (1, 1):
            yield 2
        case "FULLY_CONNECTED" if len(inputs) == 2:
            yield 6
        case "MUL" if dtype in ("int8", "uint8") and all(map(_scale, (*inputs, *outputs))):
            yield 3 if _scale(inputs[0]) * _scale(inputs[1]) >= _scale(outputs[0]) else 1
        case "BATCH_TO_SPACE_ND" | "SPACE_TO_BATCH_ND" if len(shapes[0]) != 4:
            yield 3
        case "TRANSPOSE" if rank > 5:
            yield 6 if rank == 6 else 8
        case "TRANSPOSE_CONV" if len(inputs) == 4:
            yield 3
        case "WHERE" if dtype != "bool":
            yield 2


def _scale(tensor: Any) -> float:
    scales = tensor.quantization and tensor.quantization.scale
    return 0.0 if scales is None or not len(scales) else float(scales[0])
