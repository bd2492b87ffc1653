"""What a decoder is told, and what it returns."""

from __future__ import annotations

from dataclasses import dataclass, replace

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.check.tasks.classes import is_background

MIN_SCORE = 0.25
"""Objects are shown from this score on."""
MOST_OBJECTS = 300


@dataclass(frozen=True)
class Prediction:
    """For one image, best first. A decoder gives positions in pixels of the network's input."""

    scores: np.ndarray
    """[N]. A classifier gives every class, and a segmenter each class's share of the pixels."""
    classes: np.ndarray
    """[N]: indices into the task's classes."""
    boxes: np.ndarray | None = None
    """[N, 4]: left, top, right and bottom."""
    keypoints: np.ndarray | None = None
    """[N, K, 3]: x, y and a score."""
    masks: np.ndarray | None = None
    """[N, h, w], each spanning the whole input, and above 0 on the object. It is cut to its box later."""
    class_map: np.ndarray | None = None
    """[h, w], spanning the whole input: the class of each pixel."""

    def take(self, which: np.ndarray | slice) -> Prediction:
        parts = {
            name: value for name, value in vars(self).items() if value is not None and name != "class_map"
        }
        return replace(self, **{name: value[which] for name, value in parts.items()})


@dataclass(frozen=True)
class Context:
    kind: str
    size: tuple[int, int]
    """The height and the width of the network's input."""
    names: list[str] | None = None
    min_score: float = MIN_SCORE
    """Objects below it are dropped, so a decoder may drop them early."""

    @property
    def extent(self) -> np.ndarray:
        """What brings a box from shares of the input to pixels."""
        return np.array(self.size[::-1] * 2, np.float32)

    def check_count(self, count: int) -> None:
        """`count` is how many classes the outputs have."""
        if self.names and len(self.names) != count:
            raise BuildError(
                f"the task names {len(self.names)} classes, and the model scores {count}.",
                ("task", "classes"),
            )

    def first_index(self, count: int) -> int:
        """The index of column 0 of `count`, if that is the background: -1 if the names leave it out."""
        if self.names and len(self.names) == count - 1 and not is_background(self.names[0]):
            return -1
        self.check_count(count)
        return 0


def misfit(decoder: str, wanted: str, outputs: Tensors) -> BuildError:
    found = listed(f"{name} {list(value.shape)}" for name, value in outputs.items())
    return BuildError(
        f"the decoder `{decoder}` reads {wanted}, and the model gives {found}. "
        "Set `task.decoder` to another, or to a function of your own.",
        ("task", "decoder"),
    )
