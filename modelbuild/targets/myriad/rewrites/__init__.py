"""What the 2021.4 tools lack, and the rewrites that only they need."""

from modelbuild.graph import float16
from modelbuild.graph.rewriter import declared_in
from modelbuild.targets.myriad.rewrites import (
    broadcasting,
    convolution,
    defaults,
    infinity,
    layout,
    linear,
    normalization,
    pad,
    pool,
    resize,
    types,
)

LACKS = """
    Abs Acos Acosh Asin Asinh Atan Atanh Celu Compress Cos Cosh CumSum DequantizeLinear Det
    Einsum GRU GreaterOrEqual HardSigmoid Hardmax IsNaN LSTM LessOrEqual LpNormalization
    LpPool MaxUnpool Mean Mod OneHot Or QuantizeLinear RNN ReduceL1 ReduceLogSum ReduceLogSumExp ReduceProd
    ReduceSumSquare ReverseSequence ScatterND Selu Shrink Sign Sin Sinh Softsign Tan Xor
    ArgMax:last ArgMin:last Cast:bool Conv:computed Conv:multiplier ConvTranspose:irregular Gather:negative
    GatherElements:negative GatherND:constant Greater:integer Less:integer MatMul:rank5 MatMul:vector
    MaxPool:dilated MaxPool:indices PRelu:broadcast ReduceMax:integer ReduceMean:integer ReduceMin:integer
    ReduceSum:integer ScatterElements:reduction Split:empty Transpose:rank7
""".split()  # noqa: SIM905
LACKS += float16.MASKS
REWRITES = declared_in(
    broadcasting, convolution, defaults, infinity, layout, linear, normalization, pad, pool, resize, types
)
