"""The targets and sources that are installed, ours among them. Each is imported only when it is asked for."""

import functools
import importlib.util
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from modelbuild.api.errors import BuildError

Group = Literal["sources", "targets"]


@functools.cache
def _entry_points() -> Any:
    return metadata.entry_points()


def _of(group: Group) -> metadata.EntryPoints:
    return _entry_points().select(group=f"modelbuild.{group}")


def names(group: Group) -> list[str]:
    return sorted(_of(group).names)


@functools.cache
def load(group: Group, name: str) -> Any:
    """The class that a package has registered under this name."""
    entries = {entry.value: entry for entry in _of(group).select(name=name)}
    if not entries:
        raise BuildError(f"this needs the {group[:-1]} {name}, which is not installed.")
    if len(entries) > 1:
        raise BuildError(
            f"{' and '.join(sorted(entries))} both have this name. Uninstall one.", (group, name)
        )
    ((value, entry),) = entries.items()
    try:
        return entry.load()
    except Exception as error:  # it is another package's code
        raise BuildError(
            f"{value} cannot be loaded: {type(error).__name__}: {error}", (group, name)
        ) from None


def loadable(group: Group) -> dict[str, Any]:
    """All that load. A broken plugin is reported only to a recipe that names it."""
    found = {}
    for name in names(group):
        try:
            found[name] = load(group, name)
        except BuildError:
            continue
    return found


def packages() -> list[Path]:
    """The folders of the top-level packages that hold them, found with no import."""
    tops = {entry.module.partition(".")[0] for entry in (*_of("sources"), *_of("targets"))}
    specs = filter(None, map(importlib.util.find_spec, sorted(tops)))
    return [Path(folder) for spec in specs for folder in spec.submodule_search_locations or ()]
