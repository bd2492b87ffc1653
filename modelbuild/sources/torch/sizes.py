"""Dynamic dimensions for which an export holds only within limits."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping

from modelbuild.api.port import Port
from modelbuild.check.verify import seeded
from modelbuild.check.verify.samples import Sample
from modelbuild.graph.run import RunError
from modelbuild.sources.torch.call import Call

ALWAYS_ASSUMED = 2
"""torch assumes at least this size of every dynamic dimension."""
MOST_VALUES = 4_000_000
"""A bound past an input of this many values is not tried: such bounds guard 32-bit indices."""


def past_bounds(call: Call, ports: list[Port], first: Sample) -> list[Sample]:
    """Samples just outside each bound that the exporter recorded, where the module itself takes them."""
    samples, base = [], seeded.sizes_of(ports, first.inputs)
    for name, (low, high) in call.bounds.items():
        below = (low - 1, low // 2) if low > ALWAYS_ASSUMED else ()
        for sizes in (below, (high + 1, 2 * high) if math.isfinite(high) else ()):
            for size in sizes:
                shapes = seeded.shapes(ports, base | {name: int(size)})
                if sum(map(math.prod, shapes.values())) <= MOST_VALUES:
                    with contextlib.suppress(RunError):
                        inputs = seeded.draw(ports, shapes, 0, {}, top=2)
                        samples.append(Sample(inputs, call(inputs)))
                        break
    return samples


def explained(
    ports: list[Port], first: Sample, failed: Sample, bounds: Mapping[str, tuple[float, float]]
) -> Iterator[str]:
    """Lines that name the sizes at which the export fails, and the bounds that they break."""
    usual, sizes = (seeded.sizes_of(ports, sample.inputs) for sample in (first, failed))
    for name, size in sizes.items():
        low, high = bounds.get(str(name), (0, math.inf))
        if size > high or (size < low and low > ALWAYS_ASSUMED):
            bound = f"= {low:g}" if low == high else f"<= {high:g}" if size > high else f">= {low:g}"
            yield f"The exporter assumed that {name} {bound}, and it is {size} here."
    if other := [f"{name} {size}" for name, size in sizes.items() if size != usual[name]]:
        yield (
            f"That is with {' and '.join(other)}. If the export need hold for one size only, "
            "write that number in `export.inputs`."
        )
