"""Drawing a prediction on its photograph, and putting it into words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from modelbuild.api.lazy import np
from modelbuild.check.tasks.classes import is_background
from modelbuild.check.tasks.predictor import Found

if TYPE_CHECKING:
    from PIL.Image import Image

COLORS = (
    (0, 229, 160), (255, 196, 0), (64, 184, 255), (255, 110, 180), (255, 138, 60),
    (184, 150, 255), (170, 230, 50), (0, 224, 232), (255, 110, 100), (232, 232, 232),
)  # fmt: skip
"""By class. All are light, so that black text on them can be read."""
SKELETON = (
    (0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10),
    (5, 11), (6, 12), (11, 12), (11, 13), (13, 15), (12, 14), (14, 16),
)  # fmt: skip
"""The limbs between COCO's 17 keypoints."""
VISIBLE = 0.3
"""A keypoint is drawn from this score on."""
TOP = 5


def entries(found: Found, names: Sequence[str] | None) -> dict[str, list[dict[str, Any]]]:
    """As `modelbuild run --json` prints it."""
    prediction = found.prediction
    key = "detections" if prediction.boxes is not None else "classes"
    if prediction.class_map is not None:
        key = "segments"
    listed = []
    for row, index in enumerate(prediction.classes[: TOP if key == "classes" else None].tolist()):
        entry = {"class": names[index] if names else str(index), "index": index}
        entry["share" if key == "segments" else "score"] = round(float(prediction.scores[row]), 4)
        if prediction.boxes is not None:
            entry["box"] = prediction.boxes[row].astype(float).round(1).tolist()
        if prediction.keypoints is not None:
            entry["keypoints"] = prediction.keypoints[row].astype(float).round(2).tolist()
        if prediction.masks is not None:
            entry["area"] = int(found.mask(row).sum())
        listed.append(entry)
    return {key: listed}


def caption(entry: dict[str, Any]) -> str:
    figure = f"{entry['share']:.0%}" if "share" in entry else f"{entry['score']:.2f}"
    return f"{entry['class']} {figure}"


def draw(image: Image, found: Found, names: Sequence[str] | None, longest: int | None = None) -> Image:
    """A copy, scaled so that its longer side is `longest`."""
    from PIL import ImageDraw, ImageFont

    scale = longest / max(image.size) if longest else 1
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    picture = _tinted(image, found, names).resize(size)
    pen, line = ImageDraw.Draw(picture), max(2, round(max(size) / 220))
    font = ImageFont.load_default(max(11, round(max(size) / 26)))

    def label(entry: dict[str, Any], x: float, y: float, is_above: bool) -> float:
        text = " ".join(caption(entry).split())
        _, _, width, height = font.getbbox(f"{text} ")
        height = max(height, font.getbbox("g")[3]) + line
        x, y = max(0, min(x, size[0] - width - line)), y - height if is_above and y >= height else y
        pen.rectangle((x, y, x + width + line, y + height), _color(entry["index"]))
        pen.text((x + line, y), text, "black", font)
        return y + height + 1

    ((key, listed),) = entries(found, names).items()
    if key != "detections":
        y = 0.0
        for entry in listed[: 3 if key == "classes" else 6]:
            y = label(entry, 0, y, is_above=False)
        return picture
    for entry in reversed(listed):
        x0, y0, x1, y1 = (value * scale for value in entry["box"])
        color = _color(entry["index"])
        pen.rectangle((x0, y0, max(x0, x1), max(y0, y1)), outline=color, width=line)
        points = [
            (x * scale, y * scale) if score >= VISIBLE else None for x, y, score in entry.get("keypoints", ())
        ]
        for start, end in SKELETON if len(points) == 17 else ():
            if (one := points[start]) and (other := points[end]):
                pen.line([one, other], color, line)
        for point in filter(None, points):
            pen.circle(point, line * 1.5, "white", "black")
        label(entry, x0, y0, is_above=True)
    return picture


def _color(index: int) -> tuple[int, int, int]:
    return COLORS[index % len(COLORS)]


def _tinted(image: Image, found: Found, names: Sequence[str] | None) -> Image:
    from PIL import Image

    prediction = found.prediction
    if prediction.class_map is not None:
        classes = found.class_map()
        if not names or is_background(names[0]):
            classes[classes == 0] = -1
    elif prediction.masks is not None:
        classes = np.full(image.size[::-1], -1)
        for row in reversed(range(len(prediction.masks))):
            classes[found.mask(row)] = prediction.classes[row]
    else:
        return image
    pixels, marked = np.array(image), classes >= 0
    pixels[marked] = pixels[marked] // 2 + np.array(COLORS, np.uint8)[classes[marked] % len(COLORS)] // 2
    return Image.fromarray(pixels)
