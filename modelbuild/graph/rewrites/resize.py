"""Resizing without a Resize."""

from modelbuild.graph.nodes import Node
from modelbuild.graph.opsets.resample import resample
from modelbuild.graph.rewriter import Results, Rewriter, rewrite


@rewrite("Resize", any_shape=True)
def resize_by_matrices(node: Node, b: Rewriter) -> Results:
    """Resize becomes a constant matrix or a Gather for each axis."""
    return resample(node, b)


@rewrite("Resize:cubic", "Resize:antialias", any_shape=True)
def resize_filter(node: Node, b: Rewriter) -> Results:
    """A cubic or antialiased Resize becomes a constant matrix for each axis."""
    asked = {"Resize:cubic": node["mode"] == "cubic", "Resize:antialias": node["antialias"]}
    return resample(node, b) if any(asked.get(form) for form in b.lacks) else None
