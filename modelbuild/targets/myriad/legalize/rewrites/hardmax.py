"""Hardmax becomes ArgMax, compared with each position."""

import math

import numpy as np
import onnx_graphsurgeon as gs

from modelbuild.targets.myriad.legalize.emitter import Emitter
from modelbuild.targets.myriad.legalize.rule import Replacement, rule


@rule("Hardmax")
def rewrite(node: gs.Node, b: Emitter) -> Replacement:
    x = node.inputs[0]
    rows = b.reshape(x, [math.prod(x.shape[: node.attrs.get("axis", 1)]), -1])
    is_largest = b.op("Equal", b.op("ArgMax", rows, axis=1), np.arange(rows.shape[1], dtype=np.int64))
    return b.reshape(b.cast(is_largest, x.dtype), x.shape)
