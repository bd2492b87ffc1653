"""What an application sends to a model."""

from typing import Literal

from pydantic import PositiveInt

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

    color: Color | None = None
    """The order of the channels."""
    layout: Layout | None = None
    """NCHW is planar and NHWC interleaved. If neither side gives a layout, it is NCHW."""
    dtype: Literal["uint8", "float32", "float16"] | None = None
    """The type of a value."""
    size: Size | None = None
    """The image's size, if the graph is to resize it."""
