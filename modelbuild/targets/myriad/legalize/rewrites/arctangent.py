"""Atan becomes a polynomial in x, or in 1/x beyond 1; Asin and Acos go through it."""

import math

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule

COEFFICIENTS = (
    0.999999336,
    -0.333298608,
    0.199465657,
    -0.139086296,
    0.096421974,
    -0.055912328,
    0.021862959,
    -0.004054567,
)
"""Of z, z^3, ... in atan(z), to within 4e-8 for |z| <= 1."""


@rule("Acos", "Asin", "Atan")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x = node.inputs[0]
    if node.op != "Atan":
        # By the half angle, whose tangent is finite at 1.
        tangent = b.div(x, b.add(b.op("Sqrt", b.sub(1, b.mul(x, x))), 1))
        angle = b.mul(b.odd_polynomial(tangent, COEFFICIENTS), 2)
        return angle if node.op == "Asin" else b.sub(math.pi / 2, angle)
    magnitude, clipped = b.op("Abs", x), b.op("Clip", x, -1, 1)
    angle = b.odd_polynomial(b.div(clipped, b.op("Max", magnitude, 1)), COEFFICIENTS)
    return b.op("Where", b.op("Greater", magnitude, 1), b.sub(b.mul(clipped, math.pi / 2), angle), angle)
