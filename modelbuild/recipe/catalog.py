"""The project's recipes by name. A file is read only when it is asked for and has changed."""

import fnmatch
import os
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, closest
from modelbuild.engine.store import memo
from modelbuild.engine.store.layout import RECIPES
from modelbuild.engine.store.watch import Watch

FALSE = ("false", "f", "no", "n", "off", "0")
"""What pydantic, which is too slow to import here, reads as false."""


@dataclass(frozen=True)
class Entry:
    name: str
    file: str
    default: bool = True
    description: str = ""
    error: str | None = None
    """Why it cannot be built, if that is known before it is validated."""


class Catalog:
    def __init__(self, state: Path) -> None:
        self._memo_file = state / "catalog"
        self._memo = memo.read(self._memo_file)
        self._is_dirty = False
        self._files = _files_by_stem()
        self._entries: dict[str, list[Entry]] = {}
        self._data: dict[str, tuple[dict[str, Any], Watch]] = {}

    def save(self) -> None:
        if self._is_dirty:
            present = {file for files in self._files.values() for file in files}
            kept = {file: known for file, known in self._memo.items() if file in present}
            memo.write(self._memo_file, kept)

    def all(self) -> list[Entry]:
        return _unique(entry for stem in self._files for entry in self._of_stem(stem))

    def named(self, name: str) -> list[Entry]:
        """The recipe of that name, or those of the matrix of that name."""
        parts = name.split("-")
        stems = ("-".join(parts[:count]) for count in range(1, len(parts) + 1))
        near = _unique(entry for stem in stems for entry in self._of_stem(stem))
        # A broken file may be the matrix that would have made this name.
        return (
            [entry for entry in near if entry.name == name]
            or _unique(self._of_stem(name))
            or [entry for entry in near if entry.error and name.startswith(f"{entry.name}-")]
        )

    def select(self, patterns: Iterable[str]) -> list[Entry]:
        """The recipes that these names and globs stand for; with none, every default recipe."""
        found: dict[str, Entry] = {}
        for pattern in patterns:
            if set(pattern) & set("*?["):
                matches = [entry for entry in self.all() if fnmatch.fnmatchcase(entry.name, pattern)]
            else:
                matches = self.named(pattern)
            if not matches:
                hint = closest(Path(pattern).stem, (entry.name for entry in self.all()))
                raise BuildError(f'no recipe is named "{pattern}". {hint}')
            found |= {entry.name: entry for entry in matches}
        return list(found.values()) or [entry for entry in self.all() if entry.default]

    def data(self, file: str) -> tuple[dict[str, Any], Watch]:
        """The file's data over that of its bases, and the files that it was read from."""
        from modelbuild.recipe import inherit

        if file not in self._data:
            watch = Watch()
            try:
                self._data[file] = inherit.read(file, watch), watch
            except OSError as error:
                raise BuildError(f"cannot read {error.filename}: {error.strerror}.") from None
        return self._data[file]

    def _of_stem(self, stem: str) -> list[Entry]:
        if stem not in self._entries:
            self._entries[stem] = [
                entry for file in self._files.get(stem, ()) for entry in self._of(stem, file)
            ]
        return self._entries[stem]

    def _of(self, stem: str, file: str) -> list[Entry]:
        known = self._memo.get(file)
        if known and not Watch(known["watch"]).change():
            return [Entry(*fields) for fields in known["entries"]]
        from modelbuild.recipe.places import located

        data: dict[str, Any] = {}
        try:
            data, watch = self.data(file)
            entries = list(_entries(stem, file, data))
        except BuildError as error:
            return [Entry(stem, file, error=str(located(error, data, file)))]
        self._memo[file] = {"watch": watch.plain(), "entries": [list(astuple(entry)) for entry in entries]}
        self._is_dirty = True
        return entries


def _entries(stem: str, file: str, data: dict[str, Any]) -> Iterator[Entry]:
    from modelbuild.recipe import matrix

    header = {key: data.get(key) for key in ("default", "description")}
    for name, choice in matrix.choices(stem, data).items():
        own = matrix.filled(header, choice)
        description = " ".join(str(own["description"] or "").split())
        yield Entry(name, file, str(own["default"]).lower() not in FALSE, description)


def _files_by_stem() -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for folder, inner, names in os.walk(RECIPES):
        inner[:] = sorted(name for name in inner if name[0] != ".")
        for name in sorted(names):
            stem, _, suffix = name.rpartition(".")
            if suffix.lower() in ("yaml", "yml") and name[0] not in "._":
                files.setdefault(stem, []).append(f"{folder.replace(os.sep, '/')}/{name}")
    return files


def _unique(entries: Iterable[Entry]) -> list[Entry]:
    by_name: dict[str, Entry] = {}
    for entry in entries:
        if first := by_name.get(entry.name):
            cause = f'two recipes are named "{entry.name}": this one and {first.file}'
            error = f"{entry.file}:1: {cause}. Rename one."
            entry = Entry(entry.name, entry.file, entry.default or first.default, error=error)
        by_name[entry.name] = entry
    return list(by_name.values())
