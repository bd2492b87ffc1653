"""Where the marks of the plot of error by layer go. Positions are percentages, so it fits any width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Plot:
    points: list[tuple[float, float]]
    """From the left and from the top, one for each error."""
    levels: list[tuple[str, float]]
    """The label of each power of ten, and its place from the top."""


def of_errors(errors: Sequence[float]) -> Plot:
    """One or more errors, on the fewest whole decades that hold them. Zero is at the bottom."""
    low = math.floor(math.log10(min(filter(None, errors), default=0.1)))
    powers = [math.log10(error) if error else low for error in errors]
    high = max(math.ceil(max(powers)), low + 1)

    def height(power: float) -> float:
        return round(100 * (high - power) / (high - low), 2)

    return Plot(
        [(round(100 * (index + 0.5) / len(powers), 2), height(power)) for index, power in enumerate(powers)],
        [(f"{10.0**power:g}", height(power)) for power in range(low, high + 1)],
    )
