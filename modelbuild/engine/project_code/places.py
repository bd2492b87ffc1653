"""Which paths can be inputs of project code, and what a key and a lock file call them."""

import fnmatch
import glob
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import modelbuild
from modelbuild.api.step import Job
from modelbuild.engine import addresses
from modelbuild.engine.store import digests

STDLIB = sysconfig.get_path("stdlib")
SYSTEM = "/bin /dev /etc /lib /lib64 /nix /run /sbin /snap /usr /var/cache /var/run"
NO_INPUT = re.compile(r"/objects/\w\w/[0-9a-f]{64}$|\.(dist|egg)-info(/|$)|/__pycache__(/|$)|-shm$")
"""The store's files, which the key covers; packages' metadata; bytecode; SQLite's shared memory."""
PERSONAL = re.compile(r"(^|/)\.git/|^~/(\.|Library/|AppData/|[^/]*(rc|\.(cfg|conf|ini|json|toml|ya?ml))$)")
PERSONAL_VARIABLE = re.compile("_HOME$|CONFIG|SETTINGS|CACHE")


class Places:
    def __init__(self, job: Job) -> None:
        self.root = str(job.project.absolute())
        self.named: set[str] = set()
        """The paths that the code's arguments point to."""
        pythons = [folder for folder in (sys.prefix, sys.base_prefix) if not under(self.root, (folder,))]
        self.installed = _with_real((STDLIB, *modelbuild.__path__, *_package_folders(self.root)))
        self._system = _with_real((*SYSTEM.split(), *pythons))
        self._environments = _with_real(folder for folder in pythons if under(folder, (self.root,)))
        # A job's own folders hold nothing that its key does not cover already.
        self._own = _with_real(map(str, (job.scratch, job.out, *job.inputs.values())))
        self._above_own = {str(parent) for path in self._own for parent in Path(path).parents}

    def is_project_code(self, file: str) -> bool:
        """Whether `file` is the user's, or a hub repository's, and not installed."""
        if not os.path.isabs(file) or under(file, (*self.installed, *self._environments)):
            return False
        return under(file, (self.root, *self._own)) or not under(file, self._system)

    def is_near(self, path: str) -> bool:
        """In the project, or where an argument points."""
        return under(path, (self.root, *self.named))

    def is_on_the_way(self, path: str) -> bool:
        """A folder that holds the project or the job's own."""
        return path in self._above_own or under(self.root, (path.rstrip(os.sep),))

    def is_input(self, path: str) -> bool:
        if under(path, (*self._own, "/proc", "/sys")) or NO_INPUT.search(path):
            return False
        return under(path, self.named) or self.is_project_code(path)

    def name(self, path: str, is_relative: bool) -> str:
        """What the key calls `path`. One that the code reached from the project moves with the project."""
        if under(path, (self.root,)):
            return Path(path).relative_to(self.root).as_posix()
        if is_relative and ".." not in Path(path).parts:
            return Path(os.path.relpath(path, self.root)).as_posix()
        return _from_home(path)


def absolute(path: str, folder: str) -> str:
    """Links are kept, so that one that is moved is noticed. So is a `..` that follows a link."""
    whole = os.path.join(folder, path)
    short = os.path.normpath(whole)
    is_same = ".." not in path or os.path.realpath(short) == os.path.realpath(whole)
    return short if is_same else str(Path(whole))


def under(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(folder + os.sep) for folder in folders)


def texts(data: Any) -> Iterator[str]:
    """Each string in plain data that may be a path."""
    if isinstance(data, Mapping | list | tuple):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from texts(item)
    elif isinstance(data, str) and data.isprintable() and 0 < len(data) < 4096:
        yield data


def whole_path(name: str) -> str:
    """Of a name in a key, from the project's root as the working folder."""
    return os.path.abspath(os.path.expanduser(digests.entry_path(name)))


def label(name: str) -> str:
    """What a manifest and a lock file call a name in a key."""
    if name.startswith("../"):
        name = _from_home(whole_path(name)) + "/" * name.endswith("/")
    return addresses.label(name)


def is_source(name: str, digest: str | None, options: Mapping[str, Any]) -> bool:
    """Whether the lock file holds it. What differs between colleagues is only in the key."""
    if digest in (None, digests.FOLDER) or name.endswith(digests.LINK):
        return False
    path = whole_path(name)
    if under(path, (os.getcwd(),)):
        return not PERSONAL.search(name)
    named = (whole_path(text) for text in texts(options))
    if under(path, (place for place in named if not under(os.getcwd(), (place,)))):
        return True
    folders = [value for key, value in os.environ.items() if PERSONAL_VARIABLE.search(key) and value]
    return not (PERSONAL.search(_from_home(path)) or under(path, folders))


def is_ignored(name: str, patterns: Iterable[str]) -> bool:
    """A pattern that matches a folder matches all that is in it."""
    return any(
        fnmatch.fnmatchcase(whole_path(name), whole + rest)
        for pattern in patterns
        for whole in [os.path.normpath(os.path.join(glob.escape(os.getcwd()), os.path.expanduser(pattern)))]
        for rest in ("", f"{os.sep}*")
    )


def _from_home(path: str) -> str:
    home = Path.home()
    return f"~/{PurePath(path).relative_to(home).as_posix()}" if under(path, (str(home),)) else path


def _with_real(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple({form for path in paths for form in (path, os.path.realpath(path))})


def _package_folders(root: str) -> Iterable[str]:
    """site-packages, and the like that a .pth file or PYTHONPATH adds. The project is never one."""
    for folder in map(os.path.abspath, sys.path):
        if not under(root, (folder,)) and any(glob.iglob("*.dist-info", root_dir=folder)):
            yield folder
