"""Sin, Cos and Tan become a polynomial, on an angle that is folded into a quarter turn either way."""

import math

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule

COEFFICIENTS = (6.28318516, -41.34165503, 81.60100407, -76.54978229, 39.53670607)
"""Of t, t^3, ... in sin(2 pi t), to within 1e-8 for |t| <= 1/4."""


@rule("Cos", "Sin", "Tan")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    turns = b.mul(node.inputs[0], 1 / math.tau)
    if node.op == "Cos":
        return _cosine(b, turns)
    sine = _cosine(b, b.sub(turns, 0.25))
    return sine if node.op == "Sin" else b.div(sine, _cosine(b, turns))


def _cosine(b: Emitter, turns: gs.Tensor) -> gs.Tensor:
    from_peak = b.op("Abs", b.sub(turns, b.op("Round", turns)))
    return b.odd_polynomial(b.sub(0.25, from_peak), COEFFICIENTS)
