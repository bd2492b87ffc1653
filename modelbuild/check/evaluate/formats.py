"""Reading each format of dataset into one form.

An entry has `image`, as an input's name and a path in it, and its label, if any:
`class`; or `mask`, a file of class numbers; or `objects`, each with a `class` and a `box` (corners), and
perhaps `polygons` or `rle`, `keypoints`, `area` and `crowd`. Positions and areas are shares of the image.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.check.evaluate.locate import MASKS
from modelbuild.check.tasks import classes
from modelbuild.check.tasks.photograph import is_image

Entry = dict[str, Any]


@dataclass(frozen=True)
class Listing:
    entries: Iterable[Entry]
    names: list[str] | None = None
    """What the entries' classes index. None if that is the model's own classes."""


def images(folder: Path) -> list[str]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if is_image(path) and path.is_file())
    return sorted(path.as_posix() for path in paths if "__MACOSX" not in path.parts)


def folder(root: Path, task: Mapping[str, Any]) -> Listing:
    """A folder for each class; or images/ beside labels/ or masks/; or images with no labels."""
    found, kind = images(root), task["kind"]
    if kind == "classification":
        sorted_in = [(path.partition("/")[0], path) for path in found if "/" in path]
        names = sorted({name for name, _ in sorted_in})
        if len(names) > 1 or (names and names[0] in (task["classes"] or ())):
            index = {name: number for number, name in enumerate(names)}
            return Listing(
                ({"image": ["images 0", path], "class": index[name]} for name, path in sorted_in), names
            )
    inside = [path.removeprefix("images/") for path in found if path.startswith("images/")]
    labels = next(
        (name for name in (MASKS if kind == "segmentation" else ["labels"]) if (root / name).is_dir()), ""
    )
    if not inside or not labels or kind == "classification":
        return Listing({"image": ["images 0", path]} for path in found)
    return Listing(
        {"image": ["images 0", f"images/{path}"]}
        | (
            _mask("images 0", root, f"{labels}/{path}")
            if kind == "segmentation"
            else _objects(root / labels, path, kind, len(task["classes"] or ()), None)
        )
        for path in inside
    )


def yolo(inputs: Mapping[str, Path], only: Mapping[str, list[str]], kind: str) -> Listing:
    file = inputs["index"].name
    data = classes.read_yaml(inputs["index"])
    names = classes.from_data(data["names"], file) if data.get("names") else None
    if names and str(data.get("nc", len(names))) != str(len(names)):
        raise BuildError(f"{file} has `nc: {data['nc']}`, and {len(names)} names.")
    if kind == "classification":
        raise BuildError(
            f"{file} labels objects, and the model is a classifier. Give a folder for each class."
        )
    if kind == "segmentation" and "masks 0" not in inputs:
        raise BuildError(
            f"segmentation needs an image of class numbers for each image: set `masks_dir` in {file}."
        )
    shape = data.get("kpt_shape")
    per_point = int(shape[1]) if isinstance(shape, list) and shape[1:] in (["2"], ["3"]) else None

    def entries() -> Iterator[Entry]:
        for name in (name for name in inputs if name.startswith("images ")):
            number = name.split()[1]
            for path in only.get(name) or images(inputs[name]):
                if not (inputs[name] / path).is_file():
                    raise BuildError(f"the dataset lists {path}, which is not there.")
                if masks := inputs.get(f"masks {number}"):
                    yield {"image": [name, path]} | _mask(f"masks {number}", masks, path)
                else:
                    labels = inputs[f"labels {number}"]
                    yield {"image": [name, path]} | _objects(labels, path, kind, len(names or ()), per_point)

    return Listing(entries(), names)


def _mask(name: str, root: Path, image: str) -> Entry:
    path = PurePosixPath(image).with_suffix(".png").as_posix()
    if not (root / path).is_file():
        raise BuildError(f"the mask {path} is not there.")
    return {"mask": [name, path]}


def _objects(labels: Path, image: str, kind: str, count: int, per_point: int | None) -> Entry:
    """An image with no file of labels has no objects."""
    path, objects = (labels / image).with_suffix(".txt"), []
    lines = classes.read_text(path).splitlines() if path.is_file() else []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip() and (found := _object(line, kind, count, per_point)) not in objects:
                objects.append(found)
        except ValueError as error:
            raise BuildError(f"{path.name}, line {number}: {error}.") from None
    return {"objects": objects}


def _object(line: str, kind: str, count: int, per_point: int | None) -> Entry:
    try:
        index, *values = map(float, line.split())
    except ValueError:
        raise ValueError(f'"{line.strip()[:60]}" should be numbers with spaces between them') from None
    if not index.is_integer() or not 0 <= index < (count or math.inf):
        raise ValueError(f"there is no class {index:g}" + (f": they are 0 to {count - 1}" if count else ""))
    has_points = kind == "pose" or per_point
    if not has_points and len(values) >= 6 and len(values) % 2 == 0:
        xs, ys = values[::2], values[1::2]
        found: Entry = {"box": [min(xs), min(ys), max(xs), max(ys)], "polygons": [values]}
    elif len(values) == 4 or (has_points and len(values) > 4 and (len(values) - 4) % (per_point or 3) == 0):
        x, y, width, height = values[:4]
        found, step = {"box": [x - width / 2, y - height / 2, x + width / 2, y + height / 2]}, per_point or 3
        if points := [[*values[start : start + step], 2][:3] for start in range(4, len(values), step)]:
            found["keypoints"] = points
        values = values[:4]
    else:
        raise ValueError(f"a class and {len(values)} numbers are neither a box nor a polygon")
    if not all(-0.1 <= value <= 1.1 for value in values):
        raise ValueError("positions should be shares of the image, from 0 to 1, and not pixels")
    return {"class": int(index)} | found


def coco(file: Path, root: Path, task: Mapping[str, Any]) -> Listing:
    if task["kind"] in ("classification", "segmentation"):
        wanted = "a folder for each class" if task["kind"] == "classification" else "images/ and masks/"
        raise BuildError(f"{file.name} labels objects. For {task['kind']}, give {wanted}.")
    try:
        return _coco(json.loads(classes.read_text(file)), root, task)
    except (ValueError, KeyError, TypeError, ZeroDivisionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise BuildError(f"{file.name} is not in COCO's format: {cause}.") from None


def _coco(data: Any, root: Path, task: Mapping[str, Any]) -> Listing:
    by_image = defaultdict(list)
    for annotation in data["annotations"]:
        by_image[annotation["image_id"]].append(annotation)
    if strays := by_image.keys() - {image["id"] for image in data["images"]}:
        raise ValueError(f"an annotation is of the image {strays.pop()!r}, which `images` lacks")
    categories = sorted(data["categories"], key=lambda category: category["id"])
    known = set(map(classes.normalized, task["classes"] or ()))
    if known and len(categories) != len(known):
        # Exports add a category that nothing uses, as the parent of the others.
        used = {annotation["category_id"] for annotation in data["annotations"]}
        categories = [
            one for one in categories if one["id"] in used or classes.normalized(one["name"]) in known
        ]
    index = {category["id"]: number for number, category in enumerate(categories)}
    entries = []
    for image in data["images"]:
        written = image["file_name"].replace("\\", "/")
        tails = ("/".join(written.split("/")[start:]) for start in range(written.count("/") + 1))
        inside = (tail for tail in tails if not tail.startswith(("/", "../")))
        if not (path := next((tail for tail in inside if (root / tail).is_file()), None)):
            raise BuildError(f"the image {written} is not there. Name its folder in `evaluate.images`.")
        size = [round(_number(image[side])) for side in ("width", "height")]
        objects = [
            _annotation(one, size) | {"class": index[one["category_id"]]} for one in by_image[image["id"]]
        ]
        entries.append({"image": ["images 0", path], "objects": objects, "size": size})
    return Listing(entries, [str(category["name"]) for category in categories])


def _number(value: Any) -> float:
    """Some tools write numbers as text."""
    if not isinstance(value, str | int | float) or not math.isfinite(float(value)):
        raise ValueError(f"{json.dumps(value)[:60]} stands where a number should")
    return float(value)


def _annotation(annotation: Any, size: list[int]) -> Entry:
    def shares(values: list[float]) -> list[float]:
        return [_number(value) / size[place % 2] for place, value in enumerate(values)]

    x, y, width, height = map(_number, annotation["bbox"])
    found: Entry = {"box": shares([x, y, x + width, y + height]), "crowd": int(annotation.get("iscrowd", 0))}
    if area := annotation.get("area"):
        found["area"] = _number(area) / math.prod(size)
    if outline := annotation.get("segmentation"):
        found |= {"rle": outline} if isinstance(outline, dict) else {"polygons": list(map(shares, outline))}
    if points := annotation.get("keypoints"):
        found["keypoints"] = [
            [*shares(points[at : at + 2]), _number(points[at + 2])] for at in range(0, len(points), 3)
        ]
    return found
