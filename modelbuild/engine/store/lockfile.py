"""modelbuild.lock: for each recipe, what it was built from and what came out."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.engine import formats
from modelbuild.engine.store import atomic
from modelbuild.engine.store.layout import LOCK_FILE

Entry = dict[str, dict[str, str]]
"""Each of `SECTIONS`, as names with their digests or versions."""
SECTIONS = ("recipe", "sources", "tools", "artifacts")


def read(path: Path = Path(LOCK_FILE)) -> dict[str, Entry]:
    """The entries by recipe; none if there is no such file."""
    if not path.exists():
        return {}
    try:
        data: Any = json.loads(path.read_bytes())
        formats.check(data["format"], LOCK_FILE)
        return {
            name: {section: dict(entry[section]) for section in SECTIONS}
            for name, entry in data["recipes"].items()
        }
    except (ValueError, TypeError, KeyError, AttributeError):
        raise BuildError(
            f"{LOCK_FILE} is damaged, perhaps by a merge. Restore it, or delete it and run `modelbuild lock`."
        ) from None


def write(entries: dict[str, Entry]) -> None:
    text = json.dumps({"format": formats.FORMAT, "recipes": entries}, indent=2, sort_keys=True)
    atomic.write(Path(LOCK_FILE).resolve(), f"{text}\n".encode())


def all_sources(of_steps: Iterable[dict[str, str]]) -> dict[str, str]:
    """Steps can have different digests under one label. The later ones become `LABEL (2)` and so on.

    A folder has one digest as samples and another as a dataset, and two absolute paths may end alike.
    """
    sources: dict[str, str] = {}
    for label, digest in (pair for each in of_steps for pair in each.items()):
        sources[_place(label, digest, sources)] = digest
    return sources


def _place(label: str, digest: str, sources: dict[str, str]) -> str:
    """The first of the label's names that has this digest, or is free."""
    names = (f"{label} ({number})" if number > 1 else label for number in itertools.count(1))
    return next(name for name in names if sources.get(name, digest) == digest)


def drift(locked: Entry, current: Entry, whole: bool, paths: dict[str, str] | None = None) -> list[str]:
    """The differences, a line each. `paths` has the whole path of a source that is locked by a label.

    Unless `current` is whole, what it lacks is no difference. Nor is a tool that only one side names,
    or a file outside the project that is no longer a source: releases differ in which they list.
    """
    lines = []
    for section, now in current.items():
        before = locked[section]
        if section == "tools":
            before, now = _releases(before), _releases(now)
        if section == "sources" and not whole:
            now = {name: digest for name, digest in now.items() if _place(name, digest, before) not in before}
        for name in sorted(now.keys() | before.keys() if whole else now):
            is_unlisted = (
                not (name in now and name in before)
                if section == "tools"
                else name not in now and name.startswith(("~/", ".../"))
            )
            if now.get(name) != before.get(name) and not is_unlisted:
                title = (paths or {}).get(name, name)
                lines.append(
                    f"{section}: {title} is {_short(now.get(name))}, locked as {_short(before.get(name))}"
                )
    return lines


def _releases(tools: dict[str, str]) -> dict[str, str]:
    """torch 2.13.0+cpu on CI is the 2.13.0 of a machine with a GPU. The artifacts' digests tell the rest."""
    return {name.replace("_", "-"): version.partition("+")[0] for name, version in tools.items()}


def _short(value: str | None) -> str:
    return "absent" if value is None else value[:12] if len(value) >= 40 else value
