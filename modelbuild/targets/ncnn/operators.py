"""What pnnx takes from ONNX, and the shared rewrites that stand in for the rest."""

from modelbuild.graph import float16

OPSET = 17
"""Every graph is converted to it, so that pnnx meets each operator in one form. From 18 on, it
silently loses the axis of a reduction."""
LACKS = float16.MASKS + tuple(
    """
    CumSum DequantizeLinear Einsum GRU Hardmax LSTM Mod QuantizeLinear RNN ReduceL1 ScatterND Softsign Trilu
    CastLike Compress DFT STFT
    Det GroupNormalization LogSoftmax LpNormalization LpPool MaxUnpool Mean MeanVarianceNormalization OneHot
    ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare ReverseSequence Shrink Sum ThresholdedRelu
    ArgMax:last ArgMin:last Conv:computed ConvTranspose:irregular ConvTranspose:uneven Gather:negative
    GatherElements:negative GatherND:negative PRelu:broadcast Resize:irregular ScatterElements:reduction
    Gemm Split:empty AveragePool:overcounted MaxPool:overcounted
    """.split()  # noqa: SIM905
)
UNARY = tuple(
    """
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Clip Cos Cosh Elu Erf Exp Floor HardSigmoid HardSwish
    LeakyRelu Log Neg Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Sqrt Tan Tanh
    """.split()  # noqa: SIM905
)
BINARY = ("Add", "Div", "Max", "Min", "Mul", "Pow", "Sub")
REDUCTIONS = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
TAKEN = {
    *UNARY,
    *BINARY,
    *REDUCTIONS,
    *"""
    AveragePool BatchNormalization Concat Conv ConvTranspose DepthToSpace Expand Gemm GlobalAveragePool
    GlobalMaxPool GridSample Identity InstanceNormalization LRN LayerNormalization MatMul MaxPool PRelu Pad
    Reshape Resize Slice Softmax Split Transpose
    """.split(),  # noqa: SIM905
}
