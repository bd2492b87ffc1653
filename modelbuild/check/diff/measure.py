"""How far one tensor is from another, whatever the order of their axes."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from modelbuild.api.trace import Tensor

Layout = tuple[int, ...] | None
"""The order in which to take A's axes, without those of size 1; None takes the values as they lie."""

MOST_LAYOUTS = 24
MASK = 1e30
"""A value past this stands for infinity, as the padding of a max-pool does."""


@dataclass(frozen=True)
class Match:
    """A tensor of B, set against one of A."""

    a: Tensor
    b: Tensor
    layout: Layout
    error: float
    """The L2 norm of the difference, as a share of the norm of `a`."""
    size: float
    """The root mean square of `a`."""

    def steps(self) -> float | None:
        """The largest difference in quantization steps: B's, or A's if only A is quantized."""
        if self.b.grid:
            scale = self.b.grid.scale
        elif self.a.grid:
            scale = self._as_b(np.broadcast_to(self.a.grid.scale, self.a.data.shape))
        else:
            return None
        expected, actual = _finite(self._as_b(self.a.values()), self.b.values())
        return float(np.abs((actual - expected) / scale).max(initial=0))

    def clipped(self) -> float:
        """The part of `error` that comes from values outside the range that one side can hold."""
        excess = 0.0
        for tensor, other in ((self.a, self.b), (self.b, self.a)):
            if other.grid:
                values = tensor.values()
                excess += _rms(values - values.clip(*other.grid.span))
        return excess / self.size

    def _as_b(self, values: np.ndarray) -> np.ndarray:
        return arranged(values, self.layout).reshape(self.b.data.shape)


@functools.cache
def layouts(a: tuple[int, ...], b: tuple[int, ...]) -> list[Layout]:
    """The ways in which a tensor of shape `b` may hold the values of one of shape `a` and equal size."""
    a, b = (tuple(dim for dim in shape if dim != 1) for shape in (a, b))
    if sorted(a) != sorted(b):
        return [None]
    orders = (order for order in itertools.permutations(range(len(a))) if tuple(a[i] for i in order) == b)
    return [
        None,
        *itertools.islice((order for order in orders if list(order) != sorted(order)), MOST_LAYOUTS),
    ]


def arranged(values: np.ndarray, layout: Layout) -> np.ndarray:
    return values if layout is None else values.squeeze().transpose(layout)


def measure(a: Tensor, b: Tensor, layout: Layout) -> Match:
    """A NaN or an infinity on one side only gives an infinite error."""
    expected, actual = _finite(arranged(a.values(), layout).ravel(), b.values().ravel())
    size = _rms(expected) or 1.0
    error = _rms(actual - expected) / size
    return Match(a, b, layout, error if math.isfinite(error) else math.inf, size)


def best(a: Tensor, b: Tensor) -> Match:
    """In the layout that fits best. The two must have as many values."""
    matches = (measure(a, b, layout) for layout in layouts(a.data.shape, b.data.shape))
    return min(matches, key=lambda match: match.error)


def _finite(expected: np.ndarray, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With zeros where both hold NaN or the same infinity."""
    if _rms(expected) < MASK / math.sqrt(expected.size + 1):
        return expected, actual
    same = (np.isnan(expected) & np.isnan(actual)) | (
        (np.minimum(expected, actual) > MASK) | (np.maximum(expected, actual) < -MASK)
    )
    return np.where(same, 0, expected), np.where(same, 0, actual)


def _rms(values: np.ndarray) -> float:
    # Not np.dot, whose threads make each small call slow on a busy machine.
    return math.sqrt(np.einsum("i,i", values.ravel(), values.ravel()) / max(values.size, 1))
