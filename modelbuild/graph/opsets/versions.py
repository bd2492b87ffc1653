"""The versions of each operator, and which of them are known to mean the same.

A version that is in neither table and has no rule is never crossed. So an operator that a later
release of onnx changes is refused until it is entered here.
"""

from __future__ import annotations

from functools import cache

OLDEST = 7
"""The first opset that onnxruntime runs, and so the first that a conversion can be checked at."""
NEWEST = 29
"""The last opset that the tables cover."""

_CONTAINERS = "If Loop Scan Identity Constant Cast Reshape Shape Size"
_MOVERS = f"{_CONTAINERS} CastLike ConstantOfShape Flatten Pad Squeeze Unsqueeze Transpose"
_QUANTIZERS = "QuantizeLinear DequantizeLinear"
REDUCTIONS = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare"
)
"""All but ReduceSum, which changed five opsets before them."""

SAME = {
    8: "MaxPool",
    9: "BatchNormalization Cast Constant Flatten Gemm Greater Less MatMul PRelu",
    11: "AveragePool Constant Conv ConvTranspose Equal If Loop LpPool MaxPool MaxUnpool "
    "NonMaxSuppression TopK",
    12: "Max MaxPool Min Pow ReduceMax ReduceMin",
    13: f"{REDUCTIONS} Abs Add ArgMax ArgMin Cast Ceil Clip Concat Constant DepthToSpace Div Dropout Equal "
    "Erf Exp Expand Flatten Floor Gather GatherElements GatherND Gemm Greater Identity If IsNaN LRN Less "
    "Log Loop MatMul Max Mean MeanVarianceNormalization Min Mod Mul Neg NegativeLogLikelihoodLoss NonZero "
    "Pad Pow Reciprocal Relu Reshape ScatterElements ScatterND Shape Sigmoid Sign Size Slice "
    "SoftmaxCrossEntropyLoss SpaceToDepth Sqrt Sub Sum Tanh Tile Transpose",
    14: "Add CumSum Div Identity Mul Relu Sub",
    15: "BatchNormalization Pow",
    16: "GreaterOrEqual Identity If LeakyRelu LessOrEqual Loop PRelu Scan Where",
    18: "OptionalGetElement OptionalHasElement",
    19: f"{_CONTAINERS} {_QUANTIZERS} CastLike Equal",
    20: "ConstantOfShape IsInf IsNaN ReduceMax ReduceMin",
    21: f"{_MOVERS} {_QUANTIZERS} QLinearMatMul",
    22: "Acos Acosh Asin Asinh Atan Atanh Bernoulli Conv ConvTranspose Cos Cosh DeformConv Det Dropout Elu "
    "EyeLike GRU GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish "
    "InstanceNormalization LSTM LpNormalization MaxRoiPool MaxUnpool Mish Multinomial "
    "NegativeLogLikelihoodLoss RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike RoiAlign "
    "Round Selu Sin Sinh Softplus Softsign Tan ThresholdedRelu",
    23: f"{_MOVERS} {_QUANTIZERS}",
    24: f"{_MOVERS} {_QUANTIZERS} SplitToSequence TopK",
    25: f"{_MOVERS} {_QUANTIZERS}",
    27: "Range",
    28: f"{_QUANTIZERS} Cast Celu Compress DepthToSpace Einsum OneHot Optional OptionalGetElement "
    "OptionalHasElement ReduceLogSum ReduceLogSumExp ReverseSequence SpaceToDepth Unique",
    29: "GatherND",
}
"""Versions that only add types, optional inputs and outputs, or attributes whose default is the old
behaviour. A node that uses none of these additions crosses them in both directions."""

WIDER = {
    8: "Max Mean Min Sum",
    10: "AveragePool MaxPool",
    11: f"{REDUCTIONS} ArgMax ArgMin Compress Concat DepthToSpace Flatten Gather Gemm Hardmax LogSoftmax "
    "OneHot ReduceSum Scan Slice Softmax Split Squeeze Unsqueeze",
    12: "ArgMax ArgMin Clip Constant GatherND",
    13: _QUANTIZERS,
    14: "GRU LSTM RNN Reshape",
    15: "Shape",
    16: "ScatterElements ScatterND",
    18: "LpPool Pad Resize ScatterElements ScatterND",
    19: "AveragePool Pad Resize",
    24: "Attention",
    25: "Attention",
    28: "BitShift Mod",
    29: "Gemm ScatterElements ScatterND",
}
"""Versions in which every older node means what it meant. Going down across them takes a rule."""


def is_equal(op: str, version: int, upwards: bool) -> bool:
    """Whether a node can cross the change that `version` made to `op` as it is."""
    return (op, version) in _pairs(upwards)


@cache
def _pairs(upwards: bool) -> set[tuple[str, int]]:
    tables = (SAME, WIDER) if upwards else (SAME,)
    return {(op, version) for table in tables for version, ops in table.items() for op in ops.split()}
