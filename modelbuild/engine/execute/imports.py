"""The code that a module runs, found by reading its `import` lines. Nothing is imported.

1. A module of ours counts alone, with what it imports, at the top or in a function.
2. A plugin counts whole: every file of its top-level package, and any module that it imports from
   outside site-packages.
3. Any other import is a library.
"""

import functools
import glob
import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import modelbuild
from modelbuild import api
from modelbuild.api import lazy
from modelbuild.engine.store import digests

ROOT = Path(modelbuild.__path__[0])
IMPORT = re.compile(
    r"^[ \t]*(?:from ([A-Za-z_][\w.]*) import (\([^)]*\)|.*)"
    r"|import ([\w.]+(?: as \w+)?(?:, *[\w.]+(?: as \w+)?)*) *(?:[#;].*)?$)",
    re.MULTILINE,
)


@dataclass
class Code:
    ours: dict[str, str] = field(default_factory=dict)
    """Each module's digest."""
    plugins: dict[str, str] = field(default_factory=dict)
    """Each top-level package's digest."""
    libraries: set[str] = field(default_factory=set)
    """Top-level names."""


@functools.cache
def code_of(modules: tuple[str, ...]) -> Code:
    code, seen = Code(), set()
    pending = [(name, True) for name in modules]
    while pending:
        name, is_code = item = pending.pop()
        top = name.partition(".")[0]
        if item in seen or top in sys.stdlib_module_names:
            continue
        seen.add(item)
        if top == "modelbuild":
            if scanned := _scan_ours(name):
                code.ours[name] = scanned[0]
                pending += [(other, False) for other in scanned[1]]
        elif is_code and globs_of(top):
            code.plugins[top], imported = _scan_plugin(top)
            pending += [(other, _is_editable(other.partition(".")[0])) for other in imported]
        else:
            code.libraries.add(top)
    code.libraries -= code.plugins.keys()
    return code


@functools.cache
def globs_of(top: str) -> list[str]:
    """The files of a top-level package or module; none if there is no such."""
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # it is loaded, and has no spec
        return []
    if spec and spec.submodule_search_locations:
        return [f"{glob.escape(folder)}/**" for folder in spec.submodule_search_locations]
    return [glob.escape(spec.origin)] if spec and spec.origin and spec.has_location else []


def _is_editable(top: str) -> bool:
    """Whether it can change and keep its version."""
    if top == "modelbuild" or top in sys.stdlib_module_names:
        return False
    return not any(re.search("(site|dist)-packages", pattern) for pattern in globs_of(top))


@functools.cache
def _scan_ours(module: str) -> tuple[str, list[str]] | None:
    """A module's digest, and the names that it imports. Some of those are not modules."""
    path = ROOT.joinpath(*module.split(".")[1:])
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if not file.is_file():
        return None
    text = file.read_text(encoding="utf-8")
    return digests.of_data(text), [] if module in (api.__name__, lazy.__name__) else list(_imported(text))


@functools.cache
def _scan_plugin(top: str) -> tuple[str, list[str]]:
    files = []
    imported: list[str] = []
    for pattern in globs_of(top):
        start = len(Path(pattern).parts) - 1
        for file in sorted(map(Path, glob.glob(pattern, recursive=True))):
            if file.is_file() and "__pycache__" not in file.parts:
                data = file.read_bytes()
                files.append((file.parts[start:], hashlib.sha256(data).hexdigest()))
                # A toolchain's scripts import from its own environment.
                if file.suffix == ".py" and file.parent.name != "toolchain":
                    imported += _imported(data.decode(errors="replace").replace("\r", ""))
    return digests.of_data(files), imported


def _imported(text: str) -> Iterator[str]:
    yield from re.findall(r"""(?:import_module|find_spec)\(["'](\w[\w.]*)["']\)""", text)
    for package, listed, alone in IMPORT.findall(text):
        names = re.findall(r"\*|[\w.]+", re.sub(r"#.*|\bas \w+", "", listed or alone))
        if alone:
            yield from names
        else:
            yield from (package, *(f"{package}.{name}" for name in names))
        yield from _loaded_on_use(package, names)


def _loaded_on_use(package: str, names: list[str]) -> list[str]:
    """What stands behind the names that `modelbuild.api` and `modelbuild.api.lazy` hand out."""
    public = getattr(api, "_MODULES", {})
    if package == lazy.__name__:
        return [vars(lazy)[name]._name for name in names if name in lazy.__all__]
    if (package == api.__name__ and "*" in names) or api.__name__ in (
        *names,
        *(f"{package}.{name}" for name in names),
    ):
        package, names = api.__name__, list(public)
    return [f"modelbuild.{public[name]}" for name in names if package == api.__name__ and name in public]
