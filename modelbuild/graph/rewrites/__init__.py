"""The rewrites that any target can ask for, by the operators and forms that it lacks.

A rewrite is a function under `@rewrite("Selu")`. It returns what stands for the node's outputs, or None to
leave the node alone. What it adds is rewritten in turn. One that a single target needs goes in that target's
folder. An opset rule is the same kind of function in `graph/opsets/rules/`, under `@down` or `@up`.

A few lines of ONNX text in tests/targets/myriad/rewrites/graphs/ are run through onnxruntime, the Myriad
compiler and Model Optimizer.
"""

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
