"""Sign becomes (x > 0) - (x < 0), or a clamp for integers."""

import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule
from modelbuild.targets.myriad.legalize.tensors import kind


@rule("Sign")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x = node.inputs[0]
    if kind(x) != "f":
        return b.op("Clip", x, -1, 1)
    return b.sub(b.cast(b.op("Greater", x, 0), x.dtype), b.cast(b.op("Less", x, 0), x.dtype))
