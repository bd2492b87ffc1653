"""Fitting a photograph to a model's input as training did, and mapping positions back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.port import Port

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".gif",
    ".ppm",
    ".pgm",
    ".avif",
    ".mpo",
)
Size = tuple[int, int]
"""A width and a height, as Pillow has them."""


def is_image(path: Path) -> bool:
    """By its name. macOS leaves hidden twins of images in archives."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def read(path: Path) -> Image:
    """Upright, in RGB with 8 bits a channel."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as image:
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise BuildError(f"{path.name} is not an image that can be read.") from None
    if image.mode.startswith("I;16"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")


@dataclass(frozen=True)
class Placement:
    """Where a picture lies in a frame: the corner and the size that it has there. It may reach outside."""

    left: float
    top: float
    width: float
    height: float

    @classmethod
    def of(cls, size: Size, frame: Size, resize: str, crop_ratio: float = 1) -> Placement:
        if resize == "stretch":
            return cls(0, 0, *frame)
        if resize == "letterbox":
            scale = min(frame[0] / size[0], frame[1] / size[1])
            width, height = (max(1, round(side * scale)) for side in size)
            return cls((frame[0] - width) // 2, (frame[1] - height) // 2, width, height)
        # Rounded as torchvision's Resize and CenterCrop are.
        scale = max(int(wanted / crop_ratio + 1e-6) / side for wanted, side in zip(frame, size, strict=True))
        width, height = (int(side * scale + 1e-6) for side in size)
        return cls(-round((width - frame[0]) / 2), -round((height - frame[1]) / 2), width, height)

    def inside(self, outer: Placement, frame: Size) -> Placement:
        """Where the picture lies once its frame is itself placed at `outer`."""
        x, y = outer.width / frame[0], outer.height / frame[1]
        return Placement(
            outer.left + self.left * x, outer.top + self.top * y, self.width * x, self.height * y
        )


def fitted(image: Image, frame: Size, task: Mapping[str, Any]) -> tuple[Image, Placement]:
    from PIL import Image

    place = Placement.of(image.size, frame, task["resize"], task["crop_ratio"])
    left, top = max(0, int(place.left)), max(0, int(place.top))
    size = min(frame[0], int(place.width)), min(frame[1], int(place.height))
    x, y = image.width / place.width, image.height / place.height
    x0, y0 = (left - place.left) * x, (top - place.top) * y
    method = Image.Resampling[task["interpolation"].upper()]
    if (x, y) == (1, 1) or task["antialias"] or max(x, y) <= 1:
        box = x0, y0, min(image.width, x0 + size[0] * x), min(image.height, y0 + size[1] * y)
        scaled = image.resize(size, method, box)
    else:
        scaled = image.transform(size, Image.Transform.AFFINE, (x, 0, x0, 0, y, y0), method)
    if size == frame:
        return scaled, place
    padded = Image.new("RGB", frame, tuple((task["pad_color"] * 3)[:3]))
    padded.paste(scaled, (left, top))
    return padded, place


def layout_of(port: Port, layout: str | None) -> str:
    """As given, or else as the shape shows."""
    shape = port.shape or []
    layout = layout or ("NHWC" if shape[1:2] not in ([1], [3]) and shape[3:] in ([1], [3]) else "NCHW")
    if len(shape) != 4 or (isinstance(count := shape[layout.index("C")], int) and count not in (1, 3)):
        raise BuildError(f"the input {port} does not take an image, which a task needs.", ("task",))
    return layout


def tensor(image: Image, port: Port, feed: Mapping[str, Any]) -> np.ndarray:
    """As the application would send it. A fixed batch is filled with copies."""
    layout = layout_of(port, feed.get("layout"))
    dims = dict(zip(layout, port.shape or (), strict=True))
    pixels = np.atleast_3d(np.asarray(image.convert("L") if dims["C"] == 1 else image))
    pixels = pixels[None, :, :, :: -1 if feed.get("color") == "BGR" else 1]
    if isinstance(dims["N"], int) and dims["N"] > 1:
        pixels = pixels.repeat(dims["N"], axis=0)
    pixels = pixels.transpose(0, 3, 1, 2) if layout == "NCHW" else pixels
    black, white = feed.get("range") or ((-128, 127) if port.dtype == "int8" else (0, 255))
    if (black, white) != (0, 255):
        pixels = pixels * np.float32((white - black) / 255) + black
    return np.ascontiguousarray(pixels, port.dtype)
