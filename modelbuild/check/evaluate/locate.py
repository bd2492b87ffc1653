"""Finding a dataset's files, as the recipe is planned: they become inputs, so that an edit rebuilds."""

import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.step import File
from modelbuild.check.evaluate.options import Evaluate
from modelbuild.check.tasks.classes import read_text, read_yaml

KEY = ("evaluate", "data")
SPLITS = ("val", "valid", "validation", "test")
MASKS = ("masks", "annotations", "labels")


@dataclass
class Located:
    format: str
    """yolo, coco or folder."""
    images: dict[str, File] = field(default_factory=dict)
    """The folders that scoring reads."""
    labels: dict[str, File] = field(default_factory=dict)
    """What only the step `dataset` reads."""
    only: dict[str, list[str]] = field(default_factory=dict)
    """For a folder of which a list names some images: those."""


def locate(section: Evaluate) -> Located:
    """Paths are from the project's root, which is the working folder. What is absent fails its step."""
    path = Path(os.path.expanduser(section.data))
    if section.images and path.suffix.lower() != ".json":
        raise BuildError("this applies only to COCO's JSON.", ("evaluate", "images"))
    try:
        if path.is_dir():
            return _folder(path)
        if not path.exists():
            return Located("folder", {"images 0": _file(path)})
        if path.suffix.lower() == ".json":
            return _coco(path, section.images)
        if path.suffix.lower() in (".yaml", ".yml"):
            return _yolo(path)
    except BuildError as error:
        raise BuildError(str(error), KEY) from None
    raise BuildError("give Ultralytics' data.yaml, COCO's JSON, or a folder.", KEY)


def _file(path: Path) -> File:
    """Inside the project, it is named from the root: the manifest and the lock file show that name."""
    whole = Path(os.path.abspath(path))
    is_inside = whole.is_relative_to(Path.cwd())
    return File(Path(os.path.normpath(whole.relative_to(Path.cwd()) if is_inside else path)).as_posix(), KEY)


def _folder(path: Path) -> Located:
    if (path / "data.yaml").is_file():
        return _yolo(path / "data.yaml")
    if (path / "train").is_dir():
        path = next((path / split for split in SPLITS if (path / split).is_dir()), path)
    if (path / "_annotations.coco.json").is_file():
        return _coco(path / "_annotations.coco.json", None)
    return Located("folder", {"images 0": _file(path)})


def _coco(path: Path, images: str | None) -> Located:
    split, here, above = path.stem.rpartition("_")[2], path.parent, path.parent / ".."
    usual = [place / name for place in (here, above) for name in (f"images/{split}", split, "images", "data")]
    folder = Path(images) if images else next((place for place in usual if place.is_dir()), here)
    if Path.cwd().is_relative_to(os.path.abspath(folder)):
        raise BuildError(f"say which folder holds the images of {path.name}, in `evaluate.images`.")
    return Located("coco", {"images 0": _file(folder)}, {"index": _file(path)})


def _yolo(path: Path) -> Located:
    data = read_yaml(path)
    split = next((data[key] for key in SPLITS if data.get(key)), None) if isinstance(data, dict) else None
    if not split:
        raise BuildError(f"{path.name} does not say where the images are, in `val`.")
    found = Located("yolo", labels={"index": _file(path)})
    folders: dict[Path, list[str] | None] = {}
    for number, entry in enumerate(split if isinstance(split, list) else [split]):
        place = _resolved(entry, data.get("path"), path)
        if place.is_dir():
            folders[place] = None
            continue
        found.labels[f"list {number}"] = _file(place)
        for line in filter(None, (line.strip().replace("\\", "/") for line in read_text(place).splitlines())):
            image = place.parent / line if (place.parent / line).exists() else Path(line)
            if (names := folders.setdefault(image.parent, [])) is not None:
                names.append(image.name)
    for number, (folder, names) in enumerate(folders.items()):
        found.images[f"images {number}"] = _file(folder)
        if names is not None:
            found.only[f"images {number}"] = names
        labels = _beside(folder, str(data.get("masks_dir") or "labels"))
        if not labels.is_dir():
            raise BuildError(
                f"there is no folder {labels} with the labels of {folder}. "
                "For agreement with the reference, with no labels, give the folder of images itself."
            )
        if data.get("masks_dir"):
            found.images[f"masks {number}"] = _file(labels)
        else:
            found.labels[f"labels {number}"] = _file(labels)
    return found


def _resolved(entry: Any, root: Any, file: Path) -> Path:
    """`path` is often from another folder, or another machine. Roboflow writes a `../` too many."""
    written, base = (os.path.expanduser(str(part or "").replace("\\", "/")) for part in (entry, root))
    roots = (
        (file.parent / base, Path(base), file.parent / ".." / base, file.parent) if base else (file.parent,)
    )
    places = [folder / name for name in (written, written.removeprefix("../")) for folder in roots]
    if place := next((place for place in places if place.exists()), None):
        return Path(os.path.normpath(place))
    tried = listed(dict.fromkeys(map(os.path.normpath, places)))
    raise BuildError(f"{file.name} names {entry}, which is not there. Tried: {tried}.")


def _beside(folder: Path, name: str) -> Path:
    """With the last `images` in its path replaced. Where there is none, labels lie with the images."""
    parts = list(PurePosixPath(folder.as_posix()).parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = name
    return Path(*parts)
