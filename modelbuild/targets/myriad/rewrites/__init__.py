"""What the 2021.4 tools lack, and the rewrites that only they need."""

from modelbuild.graph.rewriter import declared_in
from modelbuild.targets.myriad.rewrites import (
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
    Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh CumSum DequantizeLinear Einsum GRU GreaterOrEqual
    HardSigmoid Hardmax LSTM LessOrEqual Mod Or QuantizeLinear RNN ReduceL1 ReduceProd ScatterND Selu
    Sign Sin Sinh Softsign Tan Xor
    ArgMax:last ArgMin:last Cast:bool Conv:computed Conv:multiplier ConvTranspose:irregular Gather:negative
    GatherElements:negative GatherND:negative Greater:integer Less:integer MatMul:rank5 PRelu:broadcast
    ReduceMax:integer ReduceMean:integer ReduceMin:integer ReduceSum:integer ScatterElements:reduction
    Transpose:rank7
""".split()  # noqa: SIM905
REWRITES = declared_in(defaults, infinity, layout, linear, normalization, pad, pool, resize, types)
