"""Recording what project code reads, as a compiler writes a dependency file.

1. In the project, and where the code's arguments point, every use of a file counts, whoever makes it.
2. Elsewhere, a file counts if it is opened, or if project code itself looks for it.
   Installed packages and the system's files never do.
3. Python's uses come from audit hooks, and those of native code and subprocesses from `native`.
   Where that is not available, each file that a string in the code or its arguments names counts.
4. A module is compiled from its source, never from a .pyc, and one that would hide it counts as absent.
5. The version of each package that the code imports counts.

Environment variables are not seen.
"""

import ast
import glob
import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from importlib import metadata
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from modelbuild.api.step import Job
from modelbuild.engine.project_code import native
from modelbuild.engine.project_code.accesses import Accesses, Use, uses_of
from modelbuild.engine.project_code.places import STDLIB, Places, absolute, texts, under
from modelbuild.engine.store import digests

CHANGES = {"os.mkdir": 0, "os.remove": 0, "os.rmdir": 0, "os.rename": 1, "os.link": 1, "os.symlink": 1}
"""Audit events, and which of their arguments is written."""
LOOKS: dict[str, Use] = {"stat": "look", "access": "look", "lstat": "link", "readlink": "link"}
"""Functions of `os` that raise no audit event."""


class Recorder(ExitStack):
    """Fills `job.found` when it is left."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.imports: set[str] = set()
        """Top-level names that project code imports, or has caused to be imported."""
        self._job = job
        self._places = Places(job)
        self.is_project_code = self._places.is_project_code
        self._accesses = Accesses(self._places)
        self._listed: set[str] = set()
        self._python_path = set(map(os.path.abspath, sys.path))
        self._thread = threading.local()
        self._is_listening = False
        self._trace: native.Trace | None = None

    def __enter__(self) -> "Recorder":
        get_code = SourceFileLoader.get_code

        def compiled(loader: SourceFileLoader, name: str) -> CodeType | None:
            return self._compile(loader.path) if self.is_project_code(loader.path) else get_code(loader, name)

        if native.Trace.current and native.Trace.current.start():
            self._trace = native.Trace.current
        self.callback(self._finish)
        self.patch(SourceFileLoader, "get_code", compiled)
        for name, use in LOOKS.items():
            self.patch(os, name, self._noted(getattr(os, name), use))
        if globber := getattr(glob, "_StringGlobber", None):  # from Python 3.13, it keeps its own os.lstat
            self.callback(setattr, globber, "lstat", vars(globber).get("lstat"))
            globber.lstat = staticmethod(os.lstat)
        sys.meta_path.insert(0, self)
        self.callback(sys.meta_path.remove, self)
        self.patch(self, "_is_listening", True)
        sys.addaudithook(self._hear)
        return self

    def patch(self, owner: Any, name: str, value: Any) -> None:
        self.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def note_arguments(self, arguments: Any) -> None:
        for text in texts(arguments):
            path = absolute(os.path.expanduser(text), self._places.root)
            if self._quietly(os.path.exists, path) and not self._places.is_on_the_way(path):
                self._places.named.update((path, self._quietly(os.path.realpath, path)))
                self._quietly(self._note_named, text, self._trace is None)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """As a finder that finds nothing: a module of that name, added later, may change the import."""
        if path is not None or self._is_project_asking(sys._getframe(1), through_imports=True):
            self._quietly(self._note_absent, name.rpartition(".")[2], sys.path if path is None else path)
            if path is None:
                self.imports.add(name)

    def _noted(self, function: Callable[..., Any], use: Use) -> Callable[..., Any]:
        def noted(path: Any, *args: Any, **options: Any) -> Any:
            if options.get("dir_fd") is None:
                self._quietly(self._note, path, (use,), sys._getframe(1))
            return function(path, *args, **options)

        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if function in supported:  # shutil asks
                supported.add(noted)
        return noted

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if not self._is_listening:
            return
        if event == "open":
            self._quietly(self._note, args[0], uses_of(args[2]), sys._getframe(1))
        elif event in ("os.listdir", "os.scandir"):
            self._quietly(self._note, args[0] or ".", ("list",), sys._getframe(1))
        elif event in CHANGES and args[-1] in (None, -1):  # the last is a dir_fd
            self._quietly(self._note, args[CHANGES[event]], ("write",), None)

    def _quietly(self, function: Callable[..., Any], *args: Any) -> Any:
        """Our own look at a file is no use of it. Other threads go on being heard."""
        if not self._is_listening or getattr(self._thread, "is_busy", False):
            return None
        self._thread.is_busy = True
        try:
            return function(*args)
        finally:
            self._thread.is_busy = False

    def _note(self, given: Any, uses: Iterable[Use], frame: FrameType | None) -> None:
        if not isinstance(given, str | bytes | os.PathLike) or "\0" in (given := os.fsdecode(given)):
            return
        path, is_relative = absolute(given, os.getcwd()), given.startswith("..")
        for use in uses if self._places.is_input(path) else ():
            if use == "list":
                self._listed.add(os.path.realpath(path))
            if use == "link" and not os.path.islink(path):
                if os.path.lexists(path):
                    continue
                use = "look"
            if not self._accesses.has(path, use) and self._counts(path, use, frame):
                self._accesses.add(path, use, digests.settled_stamp(path), is_relative)

    def _counts(self, path: str, use: Use, frame: FrameType | None) -> bool:
        """Libraries and the import system look around a lot."""
        if frame is None or use == "write" or (use == "read" and os.path.isfile(path)):
            return True
        if self._places.is_on_the_way(path):
            return use == "list" and self._is_project_asking(frame)
        return self._is_project_asking(frame) or (
            self._places.is_near(path) and "importlib" not in _caller(frame)
        )

    def _is_project_asking(self, frame: FrameType | None, through_imports: bool = False) -> bool:
        return self.is_project_code(_caller(frame, through_imports))

    def _note_absent(self, module: str, folders: Iterable[str]) -> None:
        for folder in filter(self.is_project_code, map(os.path.abspath, folders)):
            if folder in self._python_path and not self._places.is_near(folder):
                continue  # this machine's own, such as an editable package's
            for place in (f"{module}.py", module, f"{module}/__init__.py"):
                if not os.path.exists(path := os.path.join(folder, place)):
                    self._note(path, ("look",), None)

    def _note_named(self, text: str, with_contents: bool) -> None:
        path = os.path.expanduser(text)
        if os.path.isfile(path):
            self._note(path, ("read" if with_contents else "look",), None)
        elif with_contents and os.path.isdir(path) and not self._places.is_on_the_way(os.path.abspath(path)):
            self._note(path, ("list",), None)
            for file in glob.glob(f"{glob.escape(path)}/*"):
                self._note_named(file, False)

    def _compile(self, path: str) -> CodeType:
        source = Path(path).read_bytes()
        tree = ast.parse(source, path)
        for module in sorted(set(_imported(tree)) - sys.stdlib_module_names):
            self.imports.add(module)
            self._quietly(self._note_absent, module, sys.path)
        if self._trace is None:
            for text in texts([node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]):
                for folder in ("", os.path.dirname(path)):
                    self._quietly(self._note_named, os.path.join(folder, text), True)
        return compile(tree, path, "exec", dont_inherit=True)

    def _finish(self) -> None:
        if self._trace:
            self._accesses.add_native(self._trace.calls(), self._listed)
        self._job.found.files.update(self._accesses.inputs())

    def note_packages(self) -> None:
        self._quietly(self._note_packages)

    def _note_packages(self) -> None:
        packages, providers = self._job.found.packages, None
        packages["python"] = ".".join(map(str, sys.version_info[:2]))
        for name in sorted(self.imports - sys.stdlib_module_names - {"modelbuild"}):
            module = sys.modules.get(name)
            if module is not None and not under(place_of(module), self._places.installed):
                continue
            if (version := _version(name)) or module is None:
                packages[name.lower().replace("_", "-")] = version or "absent"
            else:
                providers = providers or metadata.packages_distributions()  # slow: reads every RECORD
                packages.update(
                    {one.lower().replace("_", "-"): metadata.version(one) for one in providers.get(name, [])}
                )


def place_of(module: object) -> str:
    """A module's file or, for a namespace package, its first folder. No lazy attribute is woken."""
    attributes = getattr(module, "__dict__", {})
    if file := attributes.get("__file__"):
        return str(file)
    # Iterating over a namespace's path would look up its parent, which may have been forgotten.
    return next(iter(getattr(attributes.get("__path__"), "__dict__", {}).get("_path", ())), "")


def _caller(frame: FrameType | None, through_imports: bool = False) -> str:
    """The file of the nearest caller that is not Python's own, or else of the import system."""
    while frame:
        file = frame.f_code.co_filename
        is_standard = file.startswith("<frozen") or (under(file, (STDLIB,)) and "site-packages" not in file)
        if not (is_standard or file == __file__) or ("importlib" in file and not through_imports):
            return file
        frame = frame.f_back
    return ""


def _version(name: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=name)), None) if name else None


def _imported(tree: ast.AST) -> Iterable[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
