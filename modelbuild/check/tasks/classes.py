"""Reading and comparing lists of class names."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, listed

BACKGROUND = ("background", "no object", "bg")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BuildError(f"{path.name} is not UTF-8 text. Save it as that.") from None


def read_yaml(path: Path) -> Any:
    """Every scalar stays text, so a class may be called `no` or `007`."""
    import yaml

    try:
        return yaml.load(read_text(path), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise BuildError(f"{path.name} is not YAML: {cause}") from None


def read(path: Path) -> list[str]:
    """One name a line, or a list or a mapping by index, alone or under `names` or `id2label`."""
    if path.is_dir():
        raise BuildError("this is a folder. Give a list of names, or a file with one on each line.")
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        data = read_yaml(path)
        if isinstance(data, dict):
            data = data.get("names") or data.get("id2label") or data
        return from_data(data, path.name)
    names = [line.strip() for line in read_text(path).strip().splitlines()]
    if not names:
        raise BuildError(f"{path.name} holds no names.")
    if "" in names:
        raise BuildError(f"{path.name} has an empty line among its names. Remove it, or name that class.")
    return names


def from_data(data: Any, file: str) -> list[str]:
    if isinstance(data, dict) and all(key.isdecimal() for key in data):
        by_index = {int(key): name for key, name in data.items()}
        if missing := [index for index in range(len(by_index)) if index not in by_index]:
            raise BuildError(f"{file} has no name for class {missing[0]}. Classes are numbered from 0.")
        data = [by_index[index] for index in range(len(by_index))]
    if not isinstance(data, list) or not data or not all(isinstance(name, str) for name in data):
        raise BuildError(f"{file} should hold the class names, as a list or by their numbers.")
    return data


def normalized(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").lower().split())


def is_background(name: str) -> bool:
    return normalized(name) in BACKGROUND


def difference(old: Sequence[str], new: Sequence[str]) -> str | None:
    """How `new` differs from `old`, in a phrase."""
    moved = [
        f'{index} is "{after}", not "{before}"'
        for index, (before, after) in enumerate(zip(old, new, strict=False))
        if normalized(before) != normalized(after)
    ]
    parts = [f"there are {len(new)}, not {len(old)}"] if len(old) != len(new) else []
    if moved:
        is_reordered = sorted(map(normalized, old)) == sorted(map(normalized, new))
        parts.append(f"{'the order differs: ' * is_reordered}class {listed(moved, 4)}")
    return "; ".join(parts) or None
