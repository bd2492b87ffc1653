"""What preprocessing does to one pixel, as numbers: `scale * (mix @ pixel - shift)`."""

from __future__ import annotations

from dataclasses import dataclass

from modelbuild.api.lazy import np
from modelbuild.edit.preprocess.pipeline import Pipeline

BT601 = {"R": 0.299, "G": 0.587, "B": 0.114}


@dataclass(frozen=True)
class PixelMap:
    mix: np.ndarray | None
    """A row for each of the model's channels and a column for each of the feed's; None if they are equal."""
    shift: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, pipeline: Pipeline) -> PixelMap:
        options = pipeline.options
        return cls(
            _mix(pipeline.feed.color, pipeline.model.color),
            np.array(options.mean) * options.divide,
            1 / (np.array(options.std) * options.divide),
        )

    @property
    def is_identity(self) -> bool:
        return self.mix is None and not self.shift.any() and bool((self.scale == 1).all())


def _mix(sent: str | None, wanted: str | None) -> np.ndarray | None:
    if sent is None or wanted is None or sent == wanted:
        return None
    if sent == "GRAY":
        return np.ones((3, 1))
    if wanted == "GRAY":
        return np.array([[BT601[letter] for letter in sent]])
    return np.array([[float(row == column) for column in sent] for row in wanted])
