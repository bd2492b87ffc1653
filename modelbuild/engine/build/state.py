"""What the last build of a recipe saw. It makes a no-op cost only `stat`; the store has the truth."""

import functools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import modelbuild
from modelbuild.engine.build.settings import Settings
from modelbuild.engine.store import digests, memo
from modelbuild.engine.store.watch import Watch


@dataclass
class State:
    file: Path
    steps: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The description of each step when it last succeeded, to say why it runs again."""
    digests: dict[str, Any] = field(default_factory=dict)
    """Files with their stamps and digests, which need not be read again."""
    whole: dict[str, Any] | None = None
    """If the recipe was published: the `context`, the `inputs` and `outputs` watched, `files` and `tasks`."""

    @classmethod
    def read(cls, folder: Path, name: str) -> "State":
        file = folder / f"{name}.json"
        return cls(file, **memo.read(file))

    def write(self) -> None:
        memo.write(self.file, {"steps": self.steps, "digests": self.digests, "whole": self.whole})

    def stale_input(self, settings: Settings) -> str | None:
        """Why the steps must be looked at again, if they must."""
        if self.whole is None:
            return "it has not been built"
        before, now = self.whole["context"], context(settings)
        if before["installation"] != now["installation"]:
            return "modelbuild or an installed package changed"
        if settings.rebuild or settings.update or any(now[key] and now[key] != before[key] for key in now):
            return "the build's options ask for it"
        changed = Watch(self.whole["inputs"]).change()
        return changed and f"{changed} changed"

    def stale_output(self) -> str | None:
        changed = self.whole and Watch(self.whole["outputs"]).change()
        return f"{changed} was changed or removed" if changed else None


def context(settings: Settings) -> dict[str, Any]:
    """What a build did besides building: a later one that is asked for no more has nothing to do."""
    shared = settings.remote and not settings.remote_read_only and not settings.offline
    return {
        "installation": _installation(),
        "locked": settings.locked,
        "remote": digests.of_data(settings.remote) if shared else None,
    }


@functools.cache
def _installation() -> str:
    """Changes with any file of ours, and with any package that is installed, upgraded or removed."""
    files = [*_our_files(modelbuild.__path__[0])]
    for folder in filter(os.path.isdir, sys.path):
        files += [
            f"{folder}/{name}/{file}"
            for name in os.listdir(folder)
            if name.endswith((".dist-info", ".egg-info"))
            for file in ("METADATA" if name.endswith(".dist-info") else "PKG-INFO", "entry_points.txt")
        ]
    return digests.of_data([sys.version, [(file, digests.stamp(file)) for file in sorted(set(files))]])


def _our_files(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if not entry.is_dir():
            yield entry.path
        elif entry.name not in ("__pycache__", "examples"):
            yield from _our_files(entry.path)
