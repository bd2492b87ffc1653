"""Importing and calling project code, in a step that sets `runs_project_code`."""

import contextlib
import functools
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.step import Job
from modelbuild.engine.project_code import blame
from modelbuild.engine.project_code.recorder import Recorder, place_of
from modelbuild.engine.store.absent import no_file

PACKAGE = "_project"
"""Stands for the project's root, for a file with relative imports."""


@contextlib.contextmanager
def project_code(job: Job) -> Iterator["Loader"]:
    """Inside, what is read joins `job.found`, and an error in the user's code is a `BuildError`."""
    with contextlib.chdir(job.project), Recorder(job) as recorder:
        recorder.patch(sys, "path", list(sys.path))
        loader = Loader(recorder)
        before = set(sys.modules)
        try:
            yield loader
        except BuildError:
            raise
        except Exception as error:
            if not loader.own_lines(error):
                raise
            raise BuildError(loader.described(error)) from None
        finally:
            recorder.note_packages()
            _forget(sys.modules.keys() - before, recorder)


def _forget(names: set[str], recorder: Recorder) -> None:
    """So that the step's next piece of project code may have modules of the same names."""
    for name in names:
        if name.startswith(PACKAGE) or recorder.is_project_code(place_of(sys.modules[name])):
            del sys.modules[name]


class Loader:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.module: ModuleType | None = None
        """Where the last function was found."""

    def __call__(self, function: str, root: Path | None = None) -> Callable[..., Any]:
        """FILE:CALLABLE or MODULE:CALLABLE. It imports from its folder, then from `root` or the project's."""
        where, _, name = function.rpartition(":")
        root = (root or Path()).absolute()
        is_file = where.endswith(".py")
        if is_file and not (root / where).is_file():
            raise BuildError(no_file(where, root))
        sys.path[:0] = map(str, [(root / where).parent, root] if is_file else [root, root / "recipes"])
        if is_file:
            found = self.call(f"importing {Path(where).name}", _import_file, root / where, root)
        else:
            self._recorder.imports.add(where.partition(".")[0])
            found = self.call(f"importing {where}", importlib.import_module, where)
        self.module = found
        for part in name.split("."):
            if not hasattr(found, part):
                names = (key for key, value in vars(found).items() if callable(value) and key[0] != "_")
                raise BuildError(f'{Path(where).name} has no function "{name}". {closest(part, names)}')
            found = getattr(found, part)
        return functools.partial(self.call, name, found)

    def call(self, what: str, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        before = set(sys.modules)
        self._recorder.note_arguments(options)
        try:
            return function(*args, **options)
        except BuildError:
            raise
        except (Exception, SystemExit) as error:
            raise BuildError(f"{what} raised {self.described(error)}") from None
        finally:
            self._recorder.imports.update(name for name in set(sys.modules) - before if "." not in name)

    def own_lines(self, error: BaseException) -> list[str]:
        return blame.own_lines(error, self._recorder.is_project_code)

    def described(self, error: BaseException) -> str:
        return blame.described(error, self.own_lines(error))


def _import_file(file: Path, root: Path) -> ModuleType:
    if re.search(rb"^\s*from\s+\.", file.read_bytes(), re.MULTILINE):
        top = root if file.resolve().is_relative_to(root.resolve()) else file.parent
        package = importlib.util.module_from_spec(ModuleSpec(PACKAGE, None, is_package=True))
        package.__path__ = [str(top)]
        sys.modules[PACKAGE] = package
        parts = file.resolve().relative_to(top.resolve()).with_suffix("").parts
        return importlib.import_module(".".join((PACKAGE, *parts)))
    # A file may be called as a module that is in use, such as types.py.
    name = f"{PACKAGE}_{file.stem}" if file.stem in sys.modules else file.stem
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
