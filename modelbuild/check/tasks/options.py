"""The section `task`. A source's step may write the same keys to task.json."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, TypeAdapter

from modelbuild.api.errors import closest
from modelbuild.api.options import Function, Location, Many, Options, Plain

Kind = Literal["classification", "detection", "segmentation", "instances", "pose"]
DECODERS = ("softmax", "yolo", "ssd", "detr", "boxes", "masks", "keypoints")
FILE = "task.json"


def _decoder(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if ":" in value:
        return TypeAdapter(Function).validate_python(value)
    if value.lower() not in DECODERS:
        raise ValueError(
            f'no decoder is named "{value}". {closest(value, DECODERS)} Your own is FILE:CALLABLE'
        )
    return value.lower()


def _color(values: list[int]) -> list[int]:
    if len(values) not in (1, 3):
        raise ValueError("give one number, or three: red, green and blue")
    return values


PadColor = Annotated[Many[Annotated[int, Field(ge=0, le=255)]], AfterValidator(_color)]
Classes = Annotated[
    Annotated[list[str], Field(min_length=1), Tag("list")] | Annotated[Location, Tag("file")],
    Discriminator(lambda value: "list" if isinstance(value, list) else "file"),
]


class Task(Options):
    """What the outputs mean, and how training fitted a photograph to the input."""

    kind: Kind | None = None
    """Needed unless the source knows it. `instances` is detection with a mask for each object."""
    classes: Classes | None = None
    """The names, in the model's order: a list, a file with one on each line, or a JSON or YAML file."""
    decoder: Annotated[str, BeforeValidator(_decoder)] | None = None
    """softmax, yolo, ssd, detr, boxes, masks, keypoints, or FILE:CALLABLE. By default, the kind's own."""
    args: dict[str, Plain] | None = None
    """Keyword arguments for the decoder."""
    resize: Literal["stretch", "letterbox", "crop"] | None = None
    """How a photograph is fitted to the input, centred. By default as in `preprocess`, else stretch."""
    pad_color: PadColor | None = None
    """For letterbox: a grey, or red, green and blue. By default black."""
    crop_ratio: Annotated[float, Field(gt=0, le=1)] | None = None
    """For crop: the share that is kept, such as 0.875 for a crop of 224 from 256. By default 1."""
    interpolation: Literal["bilinear", "bicubic"] | None = None
    """By default bilinear."""
    antialias: bool | None = None
    """True, the default, shrinks as Pillow and torchvision do, and false as OpenCV does."""
