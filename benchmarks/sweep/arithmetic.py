"""Families of graphs: norms, activations, reductions and products."""

from __future__ import annotations

import numpy as np
import onnx

from benchmarks.sweep.graph import Graph


def layer_norm(g: Graph) -> str:
    shape = g.shape(2, 3, 3, 4, 4, 5)
    x, axes, epsilon = g.input(shape), g.pick([-1], g.axes(len(shape))), g.pick(1e-5, 1e-3, 1e-6, 1e-12)
    axes = axes if any(shape[axis] > 1 for axis in axes) else [-1]
    centred = g.op("Sub", x, g.op("ReduceMean", x, axes=axes))
    square = g.op("Pow", centred, 2.0) if g.pick(1, 1, 0) else g.op("Mul", centred, centred)
    variance = g.op("ReduceMean", square, axes=axes)
    match g.pick("inside", "inside", "outside", "power", "reciprocal", "negative power"):
        case "inside":
            y = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, epsilon)))
        case "outside":
            y = g.op("Div", centred, g.op("Add", g.op("Sqrt", variance), epsilon))
        case "power":
            y = g.op("Div", centred, g.op("Pow", g.op("Add", epsilon, variance), 0.5))
        case "reciprocal":
            y = g.op("Mul", g.op("Pow", g.op("Sqrt", g.op("Add", variance, epsilon)), -1.0), centred)
        case _:
            y = g.op("Mul", centred, g.op("Pow", g.op("Add", variance, epsilon), -0.5))
    return g.op("Add", g.op("Mul", y, g.weights(shape[-1])), g.weights(shape[-1])) if g.upto(0, 1) else y


def unit_norm(g: Graph) -> str:
    shape = g.shape(2, 3, 4, 4, 4)
    axes = g.pick([1], [1], [*range(1, len(shape))], g.axes(len(shape)))
    x, epsilon, guard = g.input(shape), g.pick(3.0, 0.1, 1e-3, 1e-12), g.pick("Max", "Add", "Clip")
    total = g.op("ReduceSum", g.op("Pow", x, 2.0), axes=axes)
    match g.pick("outside", "inside", "operator"):
        case "outside":
            return g.op("Div", x, g.op(guard, g.op("Sqrt", total), epsilon))
        case "inside":
            return g.op("Div", x, g.op("Sqrt", g.op(guard, total, epsilon)))
    return g.op("Div", x, g.op(guard, g.op("ReduceL2", x, axes=axes), epsilon))


def norm_operator(g: Graph) -> str:
    shape = g.shape(3, 4, 4, 4, 5)
    x, vector, epsilon = g.input(shape), g.weights(shape[1]), g.pick(1e-5, 1e-3, 0.1)
    match g.pick("Instance", "Batch", "LRN", "LRN", "Lp", "MVN"):
        case "Instance":
            return g.op("InstanceNormalization", x, vector, -vector, epsilon=epsilon)
        case "Batch":
            return g.op("BatchNormalization", x, vector, -vector, vector, abs(vector), epsilon=epsilon)
        case "LRN":
            numbers = {
                "alpha": g.pick(1e-4, 0.5),
                "beta": g.pick(0.75, 0.5),
                "bias": g.pick(1.0, 2.0, 1.5, 0.3),
            }
            return g.op("LRN", x, size=g.pick(1, 3, 5), **numbers)
        case "Lp":
            return g.op("LpNormalization", x, axis=g.upto(-1, len(shape) - 1), p=g.upto(1, 2))
    return g.op("MeanVarianceNormalization", x, axes=g.pick([0, 2], [*range(2, len(shape))]))


def residual(g: Graph) -> str:
    """A result of the convolution engine, which lies on the chip, with two readers."""
    channels, side = g.pick(8, 12, 16), g.pick(7, 8, 16, 24)
    shape = [1, channels, side, side]
    x = g.op("Conv", g.input([1, 3, side, side]), g.weights(channels, 3, 1, 1))
    x = g.op("Relu", x) if g.upto(0, 1) else x
    lines = g.pick(1, 2, channels)
    y = g.op("Reshape", x, [1, lines, -1])
    match g.pick("norm", "norm", "Softmax", "gram", "Sigmoid", "ReduceMax"):
        case "norm":
            y = g.op("InstanceNormalization", y, g.weights(lines), g.weights(lines))
        case "gram":
            y = g.op("MatMul", g.op("Sigmoid", g.op("MatMul", y, g.op("Transpose", y, perm=[0, 2, 1]))), y)
        case "ReduceMax":
            y = g.op("Sub", y, g.op("ReduceMax", y, axes=[2]))
        case op:
            y = g.op(op, y, axis=2 if op == "Softmax" else None)
    return g.op("Conv", g.op("Add", x, g.op("Reshape", y, shape)), g.weights(8, channels, 1, 1))


def activation(g: Graph) -> str:
    shape = g.shape()
    x = g.input(shape)
    plain = "Abs Ceil Erf Exp Floor Neg Relu Round Sigmoid Sign Softplus Softsign Tanh Sin Cos Atan"
    match op := g.pick(
        *plain.split(), *["Elu", "Celu", "LeakyRelu", "Selu", "HardSigmoid", "ThresholdedRelu"]
    ):
        case "Ceil" | "Floor" | "Round" | "Sign":
            return g.op(op, g.op("Mul", "x0", 4.0))
        case _ if op in plain:
            return g.op(op, x)
    return g.op(op, x, alpha=g.pick(0.25, 0.5, 1.5))


def gate(g: Graph) -> str:
    """Patterns that the compiler fuses, and near misses that it must not."""
    x = g.input(g.shape(2, 3, 4, 4))
    match g.pick("swish", "hard", "hard relu", "mish", "gelu", "clamp", "power", "leaky", "softplus"):
        case "swish":
            return g.op("Mul", x, g.op("Sigmoid", g.op("Mul", x, g.pick(1.0, 1.702, -2.0))))
        case "hard":
            gated = g.op("Clip", g.op("Add", x, g.pick(3.0, 2.0)), g.pick(0.0, 1.0), g.pick(6.0, 4.0))
            return g.op("Div", g.op("Mul", x, gated), g.pick(6.0, 5.0))
        case "hard relu":
            gated = g.op("Min", g.op("Relu", g.op("Add", x, g.pick(3.0, 2.0))), g.pick(6.0, 4.0))
            return g.op("Mul", g.op("Mul", x, gated), g.pick(1 / 6, 0.2))
        case "mish":
            return g.op("Mul", x, g.op("Tanh", g.op("Log", g.op("Add", g.op("Exp", x), g.pick(1.0, 2.0)))))
        case "gelu":
            error = g.op("Add", g.op("Erf", g.op("Div", x, g.pick(2**0.5, 1.0))), g.pick(1.0, 2.0))
            return g.op("Mul", g.op("Mul", x, error), g.pick(0.5, 1.0))
        case "clamp":
            first, second = g.pick(("Max", "Min"), ("Min", "Max"))
            return g.op(second, g.op(first, x, g.pick(-1.0, 0.0, 1.0)), g.pick(-0.5, 0.5, 2.0))
        case "power":
            base = g.op("Add", g.op("Abs", x), 0.5)
            return g.op("Pow", g.op("Mul", base, g.pick(1.0, 2.0)), g.pick(-1.0, 0.5, 2.0, 3.0, -0.3))
        case "leaky":
            return g.op("Max", x, g.op("Mul", x, g.pick(0.1, 2.0, -1.0)))
    return g.op("Log", g.op("Add", g.op("Exp", x), g.pick(1.0, 2.0)))


def elementwise(g: Graph) -> str:
    shape = g.shape()
    y = g.input(shape)
    for _ in range(g.upto(1, 2)):
        op = g.pick("Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu", "Where", "Mean", "Sum")
        other = g.operand(shape)
        if op == "Where":
            y = g.op(
                op, g.op(g.pick("Greater", "Less", "GreaterOrEqual"), "x0", g.weights(shape[-1])), y, other
            )
        elif op == "Div":
            y = g.op(op, y, g.op("Add", g.op("Abs", other), 0.5))
        else:
            y = g.op(op, *g.pick((y, other), (y, other) if op == "PRelu" else (other, y)))
    return y


def reduction(g: Graph) -> str:
    shape = g.shape()
    x, keeps, axis = g.input(shape), g.upto(0, 1), g.upto(-len(shape), len(shape) - 1)
    reductions = ["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"]
    match op := g.pick(*reductions, "ArgMax", "ArgMin", "Softmax", "LogSoftmax", "TopK", "CumSum", "Global"):
        case "ArgMax" | "ArgMin":
            return g.op("Cast", g.op(op, x, axis=axis, keepdims=keeps), to=onnx.TensorProto.FLOAT)
        case "Softmax" | "LogSoftmax":
            return g.op(op, x, axis=axis)
        case "TopK":
            return g.op(op, x, [g.upto(1, shape[axis])], axis=axis, largest=g.upto(0, 1), outputs=2)
        case "CumSum":
            return g.op(op, x, np.array(axis), exclusive=g.upto(0, 1), reverse=g.upto(0, 1))
        case "Global":
            return g.op(g.pick("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"), x)
    return g.op(f"Reduce{op}", x, axes=g.axes(len(shape)), keepdims=keeps)


def product(g: Graph) -> str:
    def matrix(*shape: int) -> str | np.ndarray:
        return g.input(shape) if g.upto(0, 1) else g.weights(*shape)

    rows, inner, columns = (g.pick(1, 3, 4, 8, 17) for _ in range(3))
    if g.pick(0, 0, 1):
        flips = {"transA": g.upto(0, 1), "transB": g.upto(0, 1)}
        a = g.input([inner, rows] if flips["transA"] else [rows, inner])
        b = matrix(*((columns, inner) if flips["transB"] else (inner, columns)))
        bias = [g.operand([rows, columns])] * g.upto(0, 1)
        return g.op("Gemm", a, b, *bias, alpha=g.pick(1.0, 0.5), beta=g.pick(1.0, 2.0), **flips)
    batch = [g.pick(1, 2, 3) for _ in range(g.upto(0, 3))]
    other = [g.pick(size, size, 1) for size in batch][g.upto(0, len(batch)) :]
    if g.pick(0, 0, 0, 1):
        return g.op("MatMul", g.weights(*other, rows, inner), g.input([*batch, inner, columns]))
    second = matrix(*other, inner, columns) if g.upto(0, 7) else matrix(inner)
    return g.op("MatMul", g.input([*batch, rows, inner]), second)


FAMILIES = (layer_norm, unit_norm, norm_operator, residual, activation, gate, elementwise, reduction, product)
