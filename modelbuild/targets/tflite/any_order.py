"""The TFLite operators that work in any order of the axes, and what in them names an axis."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelbuild.api.lazy import np

if TYPE_CHECKING:
    from modelbuild.targets.tflite.flatbuffer import Flatbuffer

ELEMENTWISE = """
    ABS ADD CAST CEIL COS DIV ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC MAXIMUM MINIMUM MUL NEG
    POW PRELU RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE SQUARED_DIFFERENCE
    SUB TANH
""".split()  # noqa: SIM905
REDUCTIONS = ("MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM")
BY_AXIS = {"MIRROR_PAD": (1,), "PAD": (1,), "PADV2": (1,), "SLICE": (1, 2), "STRIDED_SLICE": (1, 2, 3)}
"""The inputs that have a row for each axis."""
AXES = {"SPLIT": 0, "SPLIT_V": 2} | dict.fromkeys(REDUCTIONS, 1)
"""The input that lists axes."""


def data_inputs(file: Flatbuffer, operator: Any) -> list[int]:
    """The positions of the inputs whose axes are those of the outputs. Empty for any other operator."""
    kind, inputs = file.kind(operator), operator.inputs
    if kind in ELEMENTWISE or kind == "CONCATENATION":
        data = list(range(len(inputs)))
    elif kind in BY_AXIS or kind in AXES or shuffled_groups(file, operator):
        data = [int(kind == "SPLIT")]
    else:
        return []
    options, rank = operator.builtinOptions, len(file.shape(operator.outputs[0]))
    if any(getattr(options, name, 0) for name in ("batchDims", "ellipsisMask", "newAxisMask")):
        return []
    computed = [position for position, index in enumerate(inputs) if not file.is_constant(index)]
    is_plain = all(position in data and len(file.shape(inputs[position])) == rank for position in computed)
    return data if computed and is_plain and rank > 1 else []


def shuffled_groups(file: Flatbuffer, operator: Any) -> int | None:
    """onnx2tf writes a shuffle of the channels, between this many groups, as a GATHER."""
    if file.kind(operator) != "GATHER" or not file.is_constant(operator.inputs[1]):
        return None
    (data, indices), order = operator.inputs, file.values(operator.inputs[1])
    size = file.shape(data)[operator.builtinOptions.axis]
    if file.shape(indices) != [size] or size < 4 or order[1] < 2 or size % order[1]:
        return None
    groups = size // int(order[1])
    return groups if np.array_equal(order, np.arange(size).reshape(groups, -1).T.ravel()) else None


def reorder(file: Flatbuffer, operator: Any, order: tuple[int, ...]) -> None:
    """Edit `operator` for data whose axes have been put in `order`."""
    kind, options, places = file.kind(operator), operator.builtinOptions, np.argsort(order)

    def edit(position: int, function: Any) -> None:
        index = operator.inputs[position]
        values = file.values(index).reshape(file.shape(index))
        operator.inputs[position] = file.add_constant(file.name(index), function(values).astype(values.dtype))

    for position in BY_AXIS.get(kind, ()):
        edit(position, lambda rows: rows[[*order]])
    if kind in AXES:
        edit(AXES[kind], places.take)
    if kind in ("CONCATENATION", "GATHER"):
        options.axis = int(places[options.axis])
    for name in ("beginMask", "endMask") if kind == "STRIDED_SLICE" else ():
        mask = getattr(options, name)
        setattr(options, name, sum((mask >> axis & 1) << place for place, axis in enumerate(order)))
