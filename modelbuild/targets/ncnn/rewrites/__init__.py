"""The graph in the few forms that pnnx converts rightly."""

from __future__ import annotations

from dataclasses import replace

from modelbuild.api.lazy import onnx
from modelbuild.graph import interface
from modelbuild.graph.lower import Lowered, lower
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.rewriter import declared_in
from modelbuild.targets.ncnn.operators import LACKS, OPSET
from modelbuild.targets.ncnn.rewrites import arithmetic, batch, floats, indexing, windows


def lowered(model: onnx.ModelProto) -> Lowered:
    """`model` has had the shared rewrites. Its ports become float32, with a first axis of 1."""
    source, applied = interface.opset(model), {}
    model = to_opset(model, OPSET)
    floats.drop_port_casts(model)
    if floats.has_other_types(model):
        in_floats = lower(model, rewrites=declared_in(floats))
        model, applied = in_floats.model, in_floats.applied
        floats.drop_port_casts(model, exact=True)
    batch.add_to_ports(model)
    last = lower(model, lacks=LACKS, rewrites=declared_in(arithmetic, batch, indexing, windows))
    return replace(last, source_opset=source, applied=applied | last.applied)
