"""Recording what project code reads, as a compiler writes a dependency file.

1. A module is compiled from the bytes that were hashed, never from a .pyc.
2. A file that Python opens is an input, unless it is installed, the system's or written by the step.
3. So is a folder that project code lists, and a file that it looks for and does not find.
4. So is the version of each package that it imports.

Native code that reads a file is not seen, nor are environment variables.
"""

import ast
import glob
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import ExitStack
from importlib import metadata
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import modelbuild
from modelbuild.api.step import Job
from modelbuild.engine.store import digests

STDLIB = sysconfig.get_path("stdlib")
SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr", sys.prefix, sys.base_prefix)
WRITING = os.O_WRONLY | os.O_RDWR
EVENTS = ("open", "os.listdir", "os.scandir", "os.stat", "os.rename")


class Recorder(ExitStack):
    """Fills `job.found` while it is entered."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.imports: set[str] = set()
        """Top-level names that project code imports, or has caused to be imported."""
        self.folders: list[Path] = []
        """Where an import looks first."""
        self._job = job
        self._root = str(job.project.absolute())
        self._installed = (STDLIB, *modelbuild.__path__, *_package_folders(self._root))
        # A job's own folders hold nothing that its key does not cover already.
        self._own = (str(job.scratch), str(job.out), *map(str, job.inputs.values()))
        self._stored = {os.path.realpath(path) for path in job.inputs.values()}
        self._written: set[str] = set()
        self._is_listening = False

    def __enter__(self) -> "Recorder":
        get_code, stat = SourceFileLoader.get_code, os.stat

        def compiled(loader: SourceFileLoader, name: str) -> CodeType | None:
            return self._compile(loader.path) if self.is_project_code(loader.path) else get_code(loader, name)

        def noted_stat(path: Any, *args: Any, **options: Any) -> os.stat_result:
            self._hear("os.stat", (path,))
            return stat(path, *args, **options)

        self.patch(SourceFileLoader, "get_code", compiled)
        self.patch(os, "stat", noted_stat)
        self.patch(self, "_is_listening", True)
        sys.addaudithook(self._hear)
        return self

    def patch(self, owner: Any, name: str, value: Any) -> None:
        self.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def is_project_code(self, file: str) -> bool:
        """Whether `file` is the user's, or a hub repository's, and not installed."""
        if not os.path.isabs(file) or _under(file, self._installed):
            return False
        return _under(file, (self._root, *self._own)) or not _under(file, SYSTEM)

    def note_packages(self) -> None:
        self._job.found.packages["python"] = ".".join(map(str, sys.version_info[:2]))
        providers = None
        for name in sorted(self.imports - sys.stdlib_module_names - {"modelbuild"}):
            module = sys.modules.get(name)
            if module is not None and not _under(place_of(module), self._installed):
                continue
            names = [name]
            if (version := _version(name)) is None and module is not None:
                providers = providers or metadata.packages_distributions()  # slow: reads every RECORD
                names = providers.get(name, [])
            elif version is None:
                continue
            self._job.found.packages.update({name.lower(): metadata.version(name) for name in names})

    def _compile(self, path: str) -> CodeType:
        was, self._is_listening = self._is_listening, False
        try:
            source = Path(path).read_bytes()
            if name := self._name(path):
                self._job.found.files[name] = hashlib.sha256(source).hexdigest()
            tree = ast.parse(source, path)
            for module in sorted(set(_imported(tree)) - self.imports - sys.stdlib_module_names):
                self.imports.add(module)
                self._note_absent(module)
        finally:
            self._is_listening = was
        return compile(tree, path, "exec", dont_inherit=True)

    def _note_absent(self, module: str) -> None:
        """A file of that name, added later, would change what the import finds."""
        for folder in self.folders:
            for place in (folder / f"{module}.py", folder / module / "__init__.py"):
                if not place.exists():
                    self._note("os.stat", str(place))

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if not self._is_listening or event not in EVENTS:
            return
        path = args[1] if event == "os.rename" else args[0] or "."
        if not isinstance(path, str | bytes | os.PathLike):
            return
        self._is_listening = False
        try:
            path = os.path.abspath(os.fsdecode(path))
            if event == "os.rename" or (event == "open" and args[2] & WRITING):
                self._written.add(path)
                self._job.found.files.pop(self._name(path) or "", None)
            elif self._name(path) and self._is_asked_for(event, path, sys._getframe(1)):
                self._note(event, path)
        finally:
            self._is_listening = True

    def _is_asked_for(self, event: str, path: str, frame: FrameType | None) -> bool:
        """Libraries and the import system look around a lot. Of that, only what they open counts."""
        if event == "open" and os.path.isfile(path):
            return not any(part.endswith((".dist-info", ".egg-info")) for part in Path(path).parts)
        while frame:
            file = frame.f_code.co_filename
            is_standard = _under(file, (STDLIB,)) and "site-packages" not in file
            if "importlib" in file or not (is_standard or file.startswith("<frozen") or file == __file__):
                return self.is_project_code(file)
            frame = frame.f_back
        return False

    def _note(self, event: str, path: str) -> None:
        name, files = self._name(path), self._job.found.files
        if name is None or name in files:
            return
        if not os.path.isdir(path):
            files[name] = digests.of_file(path) if os.path.isfile(path) else None
        elif event in ("os.listdir", "os.scandir"):
            files[f"{name}/"] = digests.of_listing(path)

    def _name(self, path: str) -> str | None:
        """What the key calls `path`; None if it is no input."""
        is_ours = _under(path, self._own) or path in self._stored or path in self._written
        if is_ours or not self.is_project_code(path):
            return None
        if _under(path, (self._root,)):
            return Path(path).relative_to(self._root).as_posix()
        if _under(path, (str(Path.home()),)):
            return f"~/{Path(path).relative_to(Path.home()).as_posix()}"
        return path


def place_of(module: object) -> str:
    """A module's file or, for a namespace package, its first folder. No lazy attribute is woken."""
    attributes = getattr(module, "__dict__", {})
    if file := attributes.get("__file__"):
        return str(file)
    # Iterating over a namespace's path would look up its parent, which may have been forgotten.
    return next(iter(getattr(attributes.get("__path__"), "__dict__", {}).get("_path", ())), "")


def _package_folders(root: str) -> Iterable[str]:
    """site-packages, and the like that a .pth file or PYTHONPATH adds. The project is never one."""
    for folder in map(os.path.abspath, sys.path):
        if not _under(root, (folder,)) and any(glob.iglob("*.dist-info", root_dir=folder)):
            yield folder


def _under(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(folder + os.sep) for folder in folders)


def _version(name: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=name)), None)


def _imported(tree: ast.AST) -> Iterable[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
