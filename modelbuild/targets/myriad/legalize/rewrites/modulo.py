"""Mod becomes a division, a product and a difference."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import kind


@rule("Mod")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x, divisor = node.inputs
    if node.attrs.get("fmod"):
        return b.mul(b.op("Sign", x), _remainder(b, b.op("Abs", x), b.op("Abs", divisor)))
    # The second dividend has the divisor's sign, so it does not matter which way the device rounds.
    return _remainder(b, b.add(_remainder(b, x, divisor), divisor), divisor)


def _remainder(b: Emitter, x: gs.Tensor, divisor: gs.Tensor) -> gs.Tensor:
    quotient = b.div(x, divisor)
    return b.sub(x, b.mul(b.op("Floor", quotient) if kind(x) == "f" else quotient, divisor))
