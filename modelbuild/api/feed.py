"""What an application sends to a model."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from modelbuild.api.options import Options

Color = Literal["BGR", "RGB", "GRAY"]
Layout = Literal["NCHW", "NHWC"]


class Size(Options):
    """The size of an image, in pixels."""

    height: PositiveInt
    """The number of rows."""
    width: PositiveInt
    """The number of columns."""


class Feed(Options):
    """What the application sends. What is left out is as the model has it."""

    color: Literal[Color, "NV12", "RAW16"] | None = None
    """The order of the channels, or a camera's frame as bytes in one channel: NV12 has 1.5 times the
    image's rows, and RAW16 twice its columns."""
    layout: Layout | None = None
    """NCHW is planar and NHWC interleaved. If neither side gives a layout, it is NCHW."""
    dtype: Literal["uint8", "uint16", "float32", "float16"] | None = None
    """The type of a value. A target that has no uint16 takes the same bytes as RAW16."""
    size: Size | None = None
    """The image's size, if the graph is to resize it."""
    range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    """For a float feed: the values of black and white, such as [0, 1]. By default 0 to 255, or what a
    deeper image holds. It scales samples, `pad_color`, and the preprocessing that a source fills in."""

    @model_validator(mode="after")
    def _has_valid_range(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` is the least value and then the greatest, such as [0, 1]")
        if self.color in ("NV12", "RAW16") and (self.range or self.dtype == "uint16"):
            raise ValueError(f"{self.color} is sent as bytes: drop `range`, and write `dtype: uint8`")
        if self.range and self.dtype == "uint8" and self.range != [0, 255]:
            raise ValueError("`range` is for a float feed: bytes are 0 to 255")
        return self
