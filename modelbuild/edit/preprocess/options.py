"""An input's `preprocess` section."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from modelbuild.api.feed import Color, Feed, Layout
from modelbuild.api.options import Many, Options
from modelbuild.check.tasks.options import PadColor
from modelbuild.check.verify.frames import FRAMES


def _divisor(value: float) -> float:
    if value == 0:
        raise ValueError("this cannot be 0: the input is divided by it")
    return value


Divisor = Annotated[float, AfterValidator(_divisor)]


class Trained(Options):
    """What the network was trained on. What is left out is as the feed has it."""

    color: Color | None = None
    """The order of the channels. GRAY from colour uses BT.601's weights."""
    layout: Layout | None = None
    """NCHW is planar and NHWC interleaved."""


class Preprocess(Options):
    """How what the application sends becomes the network's input: (x / divide - mean) / std."""

    feed: Feed = Field(default_factory=Feed)
    """What the application sends."""
    resize: Literal["stretch", "letterbox", "crop"] | None = None
    """How `feed.size` is brought to the model's: bilinear and centred. By default, stretch."""
    pad_color: PadColor | None = None
    """For letterbox: a grey, or red, green and blue, in 0..255. By default black. YOLO pads with 114."""
    model: Trained = Field(default_factory=Trained)
    """What the network was trained on."""
    divide: Divisor = 1.0
    """Comes first; 255 brings bytes to 0..1."""
    mean: Annotated[Many[float], Field(min_length=1)] = [0.0]
    """One number, or one for each of the model's channels, in its order."""
    std: Annotated[Many[Divisor], Field(min_length=1)] = [1.0]
    """One number, or one for each of the model's channels, in its order."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.resize and not self.feed.size:
            raise ValueError("`resize` needs the size that is sent. Add `size: {height, width}` to `feed`")
        if self.pad_color and self.resize != "letterbox":
            raise ValueError("`pad_color` applies only with `resize: letterbox`")
        if self.feed.color == "NV12" and not self.model.color:
            raise ValueError("say which colours the network takes, such as `model: {color: RGB}`")
        color = self.model.color or self.sent_color
        for name, values in (("mean", self.mean), ("std", self.std)):
            if color and len(values) not in (1, channels(color)):
                raise ValueError(miscount(name, len(values), channels(color)))
        return self

    @property
    def sent_color(self) -> str | None:
        """That of the feed's image, once it is out of its frame."""
        return FRAMES.get(str(self.feed.color), self.feed.color or self.model.color)

    @property
    def is_deep(self) -> bool:
        return self.feed.dtype == "uint16" or self.feed.color == "RAW16"

    @property
    def implied_white(self) -> int | None:
        """1 or 255, if the normalization is plainly for values up to that."""
        largest = max(map(abs, (*self.mean, *self.std)))
        if self.divide == 1 and largest <= 1 and (0 < max(self.mean) < 1 or max(map(abs, self.std)) < 1):
            return 1
        return 255 if 127 <= self.divide <= 255 or (self.divide == 1 and 2 < largest <= 255) else None

    @property
    def feed_range(self) -> tuple[float, float] | None:
        """The values that the application sends. None if the section only casts a tensor of any meaning."""
        if self.feed.range:
            return self.feed.range[0], self.feed.range[1]
        if self.is_deep:
            return 0, 65535
        if self.feed.dtype == "uint8" or self.feed.color == "NV12":
            return 0, 255
        if self == Preprocess(feed=Feed(dtype=self.feed.dtype)):
            return None
        return 0, 1 if self.implied_white == 1 else 255

    @property
    def padding(self) -> list[float]:
        """`pad_color` as the application would send it: one value, or one for each of its channels."""
        values: list[float] = list(self.pad_color or [0])
        color = self.sent_color
        if color == "GRAY" or len(set(values)) == 1:
            values = [sum(values) / len(values)]
        black, white = self.feed_range or (0, 255)
        return [black + value * (white - black) / 255 for value in values[:: -1 if color == "BGR" else 1]]

    def doubt(self) -> tuple[str, str] | None:
        """A key whose value is allowed but unlikely, and why."""
        if self.is_deep:
            return None
        for name, values in (("mean", self.mean), ("std", self.std)):
            if self.divide >= 127 and max(values) > 2:
                cause = f"{max(values):g} looks like a value in 0..255, but `divide: {self.divide:g}`"
                return name, f"{cause} comes first. Divide the {name} too, or drop `divide`."
        if self.feed.dtype == "uint8" and self.divide == 1 and 0 < max(self.mean) < 1 and max(self.std) < 1:
            return "mean", "this looks like a value in 0..1, but the feed is bytes. Is `divide: 255` missing?"
        if self.implied_white == 1 and self.feed.dtype != "uint8" and not self.feed.range:
            return "mean" if any(self.mean) else "std", (
                "this is for values in 0..1, and a feed is 0..255 unless `feed.range` says otherwise. "
                "Add `range: [0, 1]` to `feed`, as the checks assume, or `divide: 255`."
            )
        return None


def channels(color: str) -> int:
    return 1 if color == "GRAY" else 3


def miscount(name: str, count: int, wanted: int) -> str:
    have = "1 channel" if wanted == 1 else f"{wanted} channels"
    advice = "Give one, or one for each channel."
    return f"`{name}` has {count} numbers, and the model's input has {have}. {advice}"
