"""A target says what it needs, what its steps are, and how to open its file. The core does the rest."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from pydantic import PositiveFloat, model_validator

from modelbuild.api.errors import BuildError, Key
from modelbuild.api.feed import Feed
from modelbuild.api.model import Model
from modelbuild.api.options import Options
from modelbuild.api.step import Output, Step


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What the core prepares for a target."""

    lacks: tuple[str, ...] = ()
    """The operators, or forms of them, to rewrite into others."""
    opset: int | None = None
    """The highest that it takes."""
    static: bool = False
    """Whether all shapes must be fixed."""
    preprocess: Literal["graph", "numbers"] = "graph"
    """With `numbers`, mean and std are left out of the graph, and given as `Upstream.normalization`."""
    uint16: bool = False
    """Whether an input may be uint16. If not, such a feed arrives as its bytes, in the color RAW16."""
    start_from: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Other targets with their options, as in a recipe. Their files are built, verified and not published."""


@dataclass(frozen=True)
class Artifact:
    """The file to open first. The core runs it on the reference samples, in the step that writes it."""

    model: type[Model]
    file: str
    """Its name in the step's output."""
    precision: Literal["fp32", "fp16", "int8"] = "fp32"
    """Picks the measure and the tolerance."""
    step: str | None = field(default=None, kw_only=True)
    """By default, the one with the target's name."""
    stand_in: "Artifact | None" = field(default=None, kw_only=True)
    """What the compiler was given, which is run if `model` cannot be. By default, `Upstream.model`."""
    verified_by: str | None = field(default=None, kw_only=True)
    """A step of the target's that verifies in the core's place, and gives the fact `verified`."""
    reproducible: bool = field(default=True, kw_only=True)
    """False if the compiler's bytes vary. The lock file and `reproduce` then compare sizes and figures."""


@dataclass(frozen=True)
class Upstream:
    """What a target's steps can read."""

    name: str
    """The recipe's name. Keep it out of a step's options unless the artifact holds it."""
    model: Output
    """A folder with model.onnx, as `Needs` asks for it."""
    reference: Output
    """Samples and the outputs that they must give."""
    feeds: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The color, layout and dtype that the application sends, for each input that is preprocessed."""
    tolerance: float | None = None
    """The target's `tolerance`, or else the recipe's."""
    calibration: Output | None = None
    """Inputs for INT8, as the application sends them."""
    normalization: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, kw_only=True)
    """For each preprocessed input, if `Needs` asks for numbers: the graph takes (x - `mean`) / `std` as
    floats in `layout`. Both are lists: one number, or one for each of the feed's channels."""
    started: Mapping[str, Artifact] = field(default_factory=dict, kw_only=True)
    """The file of each target in `Needs.start_from`."""
    task: Output | None = field(default=None, kw_only=True)
    """A folder with task.json, as the manifest's `task`. It is empty if the source found no task."""

    def calibration_for(self, key: Key) -> Output:
        if self.calibration is None:
            raise BuildError(
                "INT8 needs samples to measure ranges on. Add `calibration: {samples: [...]}`.", key
            )
        return self.calibration


class Target(Options):
    """A target's options, which plan its steps. Register it as an entry point in `modelbuild.targets`."""

    formats: ClassVar[tuple[type[Model], ...]] = ()
    """The formats that it lets the commands open."""
    natural_feed: ClassVar[Feed] = Feed(color="RGB", layout="NCHW", dtype="uint8")
    """What it takes when the source fills in the preprocessing, and the recipe gives no feed."""
    yolo_layout: ClassVar[Literal["grids", "apart"] | None] = None
    """A YOLO's outputs: a grid for each stride, or boxes and scores apart. By default, apart for INT8."""
    snippet: ClassVar[str] = ""
    """For the report: Python that runs {file} on the dict `inputs`, as a format string."""

    feed: Feed | None = None
    """What the application sends to this target, where that differs from the feed in `preprocess`."""
    tolerance: PositiveFloat | None = None
    """Replaces `verify.tolerance` for this target."""

    @model_validator(mode="after")
    def _has_a_floor_only_for_int8(self) -> Self:
        given = dict(self)
        if given.get("min_snr") is not None and given.get("precision", "int8") != "int8":
            raise ValueError("min_snr applies only with `precision: int8`")
        return self

    def needs(self) -> Needs:
        return Needs()

    @abstractmethod
    def steps(self, upstream: Upstream) -> list[Step]:
        """Each after those that it reads. The main one has the target's name."""

    @abstractmethod
    def artifact(self, upstream: Upstream) -> Artifact: ...
