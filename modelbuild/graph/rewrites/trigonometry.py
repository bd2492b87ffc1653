"""Trigonometric and hyperbolic functions, in simpler operators."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from modelbuild.graph.nodes import Node, Tensor
from modelbuild.graph.rewriter import Results, Rewriter, rewrite

SINE = (6.28318516, -41.34165503, 81.60100407, -76.54978229, 39.53670607)
"""Coefficients of t, t^3, ... in sin(2 pi t), to within 1e-8 for |t| <= 1/4."""
SHORT_PI = 3.140625
ARCTANGENT = (
    0.999999336,
    -0.333298608,
    0.199465657,
    -0.139086296,
    0.096421974,
    -0.055912328,
    0.021862959,
    -0.004054567,
)
"""Coefficients of z, z^3, ... in atan(z), to within 4e-8 for |z| <= 1."""


@rewrite("Cos", "Sin", "Tan", any_shape=True)
def sine(node: Node, b: Rewriter) -> Results:
    """Sin, Cos and Tan become a polynomial, on an angle that is folded into a quarter turn either way."""
    x = node.inputs[0]
    if node.op != "Tan":
        turns = x * (1 / math.tau)
        return _cosine(b, turns if node.op == "Cos" else turns - 0.25)
    # The way to the nearest pole. Pi is taken in two parts, of which FP16 holds the first exactly.
    poles = b.op("Floor", x * (1 / math.pi)) + 0.5
    turns = (poles * SHORT_PI - x + poles * (math.pi - SHORT_PI)) * (1 / math.tau)
    return _odd_polynomial(0.25 - b.op("Abs", turns), SINE) / _odd_polynomial(turns, SINE)


def _cosine(b: Rewriter, turns: Tensor) -> Tensor:
    from_peak = b.op("Abs", turns - b.op("Round", turns))
    return _odd_polynomial(0.25 - from_peak, SINE)


@rewrite("Acos", "Asin", "Atan", any_shape=True)
def arctangent(node: Node, b: Rewriter) -> Results:
    """Atan becomes a polynomial in x, or in 1/x beyond 1; Asin and Acos go through it."""
    x = node.inputs[0]
    if node.op != "Atan":
        # By the half angle, whose tangent is finite at 1.
        tangent = x / (b.op("Sqrt", 1 - x * x) + 1)
        angle = _odd_polynomial(tangent, ARCTANGENT) * 2
        return angle if node.op == "Asin" else math.pi / 2 - angle
    magnitude, clipped = b.op("Abs", x), b.op("Clip", x, -1, 1)
    angle = _odd_polynomial(clipped / b.op("Max", magnitude, 1), ARCTANGENT)
    return b.op("Where", b.op("Greater", magnitude, 1), clipped * (math.pi / 2) - angle, angle)


@rewrite("Acosh", "Asinh", "Atanh", "Cosh", "Sinh", any_shape=True)
def hyperbolic(node: Node, b: Rewriter) -> Results:
    """Sinh, Cosh and their kin become Exp and Log."""
    x = node.inputs[0]
    if node.op in ("Cosh", "Sinh"):
        both = b.op("Add" if node.op == "Cosh" else "Sub", b.op("Exp", x), b.op("Exp", b.op("Neg", x)))
        return both * 0.5
    if node.op == "Atanh":
        return b.op("Log", (x + 1) / (1 - x)) * 0.5
    root = b.op("Sqrt", x * x + (1 if node.op == "Asinh" else -1))
    # On the magnitude, since x + root cancels for a negative x.
    return b.op("Sign", x) * b.op("Log", b.op("Abs", x) + root)


def _odd_polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The sum of x, x^3, ... times `coefficients`."""
    square = x * x
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = square * total + coefficient
    return x * total
