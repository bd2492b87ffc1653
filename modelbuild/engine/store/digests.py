"""Digests of files and of plain data, and the stamps that save reading a file twice."""

import hashlib
import json
import os
import time
from typing import Any

Stamp = list[int] | None
"""A file's size, times and inode; None if it is absent. No edit keeps the change time."""

TICK = 20_000_000
"""Nanoseconds within which a file system may give two edits the same time."""
FOLDER = "folder"
"""Stands for the digest of a folder that project code looked for, and did not list."""
LINK = "/@"
"""Ends the name of a link of which project code read the target."""


def of_data(data: Any) -> str:
    """The order of a mapping counts, as it does for a model's inputs."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()


def of_file(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def of_listing(folder: str) -> str:
    """The names in `folder`, but for hidden ones and what a build leaves there."""
    ours = ("__pycache__", "artifacts", "cache", "modelbuild.lock")
    left_out = ours if os.path.exists(os.path.join(folder, "dodo.py")) else ours[:1]
    return of_data(sorted(name for name in os.listdir(folder) if name[0] != "." and name not in left_out))


def entry_path(name: str) -> str:
    """Where an input of project code is: a file, a listing with a slash at its end, or a `LINK`."""
    return os.path.expanduser(name.removesuffix(LINK))


def stamp(path: str | os.PathLike[str]) -> Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def settled_stamp(path: str) -> Stamp:
    """A stamp that any later edit must change. Take it before the file is read."""
    found = stamp(path)
    if found and 0 <= (age := time.time_ns() - found[2]) < TICK:
        time.sleep((TICK - age) / 1e9)
    return found


class Digests:
    """The digests of files, each read once for as long as its stamp holds."""

    def __init__(self) -> None:
        self.known: dict[str, tuple[Stamp, str]] = {}

    def of(self, path: str | os.PathLike[str]) -> str | None:
        """None if there is no such file."""
        path = os.fspath(path)
        now = stamp(path)
        if now is None or not os.path.isfile(path):
            return None
        if path not in self.known or self.known[path][0] != now:
            self.known[path] = (now, of_file(path))
        return self.known[path][1]

    def learn(self, path: str | os.PathLike[str], digest: str) -> None:
        """For a file that we have just written."""
        self.known[os.fspath(path)] = (stamp(path), digest)

    def of_entry(self, name: str) -> str | None:
        """For what project code was seen to use. None if it is absent, or cannot be read."""
        path = entry_path(name)
        try:
            if name.endswith(LINK):
                return of_data(os.readlink(path))
            if name.endswith("/"):
                return of_listing(path)
            return FOLDER if os.path.isdir(path) else self.of(path)
        except OSError:
            return None
