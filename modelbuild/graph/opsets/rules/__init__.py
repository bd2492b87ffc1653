"""The rules, one family of operators a file. Importing a file enters its rules in the registry."""

from modelbuild.graph.opsets.rules import (  # noqa: F401
    activations,
    arithmetic,
    axes,
    fourier,
    indexing,
    layout,
    norms,
    pad,
    pools,
    quantize,
    resize,
    sampling,
    types,
)
