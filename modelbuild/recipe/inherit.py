"""`extends`: mappings merge, lists and scalars replace, and `false` drops a section."""

import os
from typing import Any

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.scalar import from_root, is_false, plain
from modelbuild.engine import formats
from modelbuild.engine.store.watch import Watch
from modelbuild.recipe import document
from modelbuild.recipe.places import located

MOST_BASES = 50


def read(file: str, watch: Watch, children: tuple[str, ...] = ()) -> dict[str, Any]:
    """The file's data over that of its bases. Every file that is read joins `watch`."""
    data = document.read(watch.add(file))
    try:
        if data.get("format") is not None:
            formats.check(plain(data["format"]), "the recipe")
        base = _base(data.get("extends"), watch, (*children, file))
    except BuildError as error:
        raise located(error, data, file) from None
    data.pop("extends", None)
    return _merged(read(base, watch, (*children, file)), data) if base else data


def _base(written: Any, watch: Watch, children: tuple[str, ...]) -> str | None:
    if written is None or is_false(written):
        return None
    if not isinstance(written, str):
        raise BuildError("give the path of one file.", ("extends",))
    base = watch.add(from_root(written, written))
    if base in children:
        raise BuildError(f"this is a loop: {' -> '.join((*children, base))}.", ("extends",))
    if len(children) > MOST_BASES:
        raise BuildError(f"a chain of `extends` is limited to {MOST_BASES} files.", ("extends",))
    if not os.path.isfile(base):
        folder, name = os.path.split(base)
        hint = closest(name, os.listdir(folder)) if os.path.isdir(folder) else ""
        raise BuildError(f"there is no file {base}. {hint}", ("extends",))
    return base


def _merged(base: dict[str, Any], child: dict[str, Any]) -> dict[str, Any]:
    merged = {}
    for key in document.over(child, base):
        old, new = base.get(key), child.get(key)
        if key not in child or (new is None and isinstance(old, dict)):
            merged[key] = old
        elif isinstance(old, dict) and isinstance(new, dict):
            merged[key] = _merged(old, new)
        elif not (is_false(new) and isinstance(old, dict | list)):
            merged[key] = new
    return merged
