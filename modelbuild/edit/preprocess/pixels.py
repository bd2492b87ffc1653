"""What preprocessing does to one pixel, as numbers: `scale * (mix @ pixel - shift)`."""

from __future__ import annotations

from dataclasses import dataclass

from modelbuild.api.lazy import np
from modelbuild.edit.preprocess.pipeline import Pipeline

BT601 = {"R": 0.299, "G": 0.587, "B": 0.114}
LUMA_GAIN = 1.164
CHROMA_GAINS = ((0, 1.596), (-0.391, -0.813), (2.018, 0))
"""What U and V add to red, green and blue, in BT.601's limited range."""


def unit(pipeline: Pipeline) -> int:
    """What the graph counts the feed's values in. RAW16's largest would overflow float16."""
    return 256 if pipeline.frame == "RAW16" else 1


@dataclass(frozen=True)
class PixelMap:
    mix: np.ndarray | None
    """A row for each of the model's channels and a column for each of the feed's; None if they are equal."""
    shift: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, pipeline: Pipeline) -> PixelMap:
        options, divide = pipeline.options, pipeline.options.divide / unit(pipeline)
        return cls(
            _mix(pipeline.feed.color, pipeline.model.color),
            np.array(options.mean) * divide,
            1 / (np.array(options.std) * divide),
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
