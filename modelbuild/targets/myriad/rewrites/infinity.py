"""Tests for values that are not finite."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.float16 import LARGEST
from modelbuild.graph.nodes import Node
from modelbuild.graph.rewriter import Results, Rewriter, rewrite


@rewrite("IsInf")
def not_finite(node: Node, b: Rewriter) -> Results:
    """IsInf becomes a comparison with the largest FP16 number."""
    x = node.inputs[0]
    # OpenVINO's Greater is true of NaN.
    above = b.op("Less", LARGEST, x) if node.attrs.get("detect_positive", 1) else np.False_
    below = b.op("Less", x, -LARGEST) if node.attrs.get("detect_negative", 1) else np.False_
    return b.op("Or", above, below)
