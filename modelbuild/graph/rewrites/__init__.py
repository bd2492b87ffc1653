"""The rewrites that any target can ask for, by the operators and forms that it lacks."""

from modelbuild.graph.rewriter import declared_in
from modelbuild.graph.rewrites import (
    byte_inputs,
    cleanup,
    control_flow,
    convolutions,
    elementwise,
    indexing,
    logic,
    masks,
    pools,
    products,
    recurrent,
    reductions,
    resize,
    trigonometry,
)

ALWAYS = declared_in(cleanup, control_flow)
SHARED = declared_in(
    byte_inputs,
    convolutions,
    elementwise,
    indexing,
    logic,
    masks,
    pools,
    products,
    recurrent,
    reductions,
    resize,
    trigonometry,
)
