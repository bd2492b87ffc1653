"""The files that a result was made from, so that `stat` alone can tell that it still holds."""

import glob
import os
from typing import Any

from modelbuild.engine.store.digests import Stamp, settled_stamp, stamp


class Watch:
    """Keeps the first sight of each file: a file edited in mid-build then counts as changed."""

    def __init__(self, data: dict[str, Any] | None = None) -> None:
        self.stamps: dict[str, Stamp] = data["stamps"] if data else {}
        self.globs: dict[str, list[str]] = data["globs"] if data else {}

    def plain(self) -> dict[str, Any]:
        return {"stamps": self.stamps, "globs": self.globs}

    def add(self, path: str) -> str:
        self.stamps.setdefault(path, settled_stamp(path))
        return path

    def glob(self, pattern: str) -> list[str]:
        """The files that match, sorted. Hidden ones match only by name."""
        paths = _matches(pattern)
        self.globs.setdefault(pattern, paths)
        return [self.add(path) for path in paths]

    def include(self, other: "Watch") -> None:
        self.stamps = other.stamps | self.stamps
        self.globs = other.globs | self.globs

    def change(self) -> str | None:
        """The first file or glob that is not as it was."""
        for path, before in self.stamps.items():
            if stamp(path) != before:
                return path
        return next((pattern for pattern, before in self.globs.items() if _matches(pattern) != before), None)


def _matches(pattern: str) -> list[str]:
    # A name such as "photo [1].jpg" is no glob.
    paths = [pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True)
    return sorted(
        path.replace(os.sep, "/") for path in paths if "__pycache__" not in path and os.path.isfile(path)
    )
