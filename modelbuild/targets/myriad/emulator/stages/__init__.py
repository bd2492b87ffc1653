"""What each type of stage computes, a family to a module. Importing this registers them all.

Unless a function says otherwise, its buffers are the input, the output, and then the other inputs.
"""

from modelbuild.targets.myriad.emulator.stages import (  # noqa: F401
    activation,
    convolution,
    detection,
    elementwise,
    hardware,
    indexing,
    movement,
    normalization,
    pooling,
    reduction,
    resize,
    varying,
)
