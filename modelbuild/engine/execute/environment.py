"""What a step's result owes to this installation: our own code, and the versions of the tools."""

import functools
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import modelbuild
from modelbuild.engine.store import digests
from modelbuild.engine.toolchains import catalog

ROOT = Path(modelbuild.__path__[0])
IMPORT = re.compile(
    r"^\s*(?:from (modelbuild[\w.]*) import (\([^)]*\)|.*)|import (modelbuild[\w.]*))", re.MULTILINE
)


def describe(function: str, tools: tuple[str, ...], toolchains: tuple[str, ...]) -> dict[str, Any]:
    """The part of a step's key that another machine must share to run it."""
    return {
        "code": code_digest(function.partition(":")[0]),
        "tools": {name: version(name) for name in sorted(tools)},
        "toolchains": {name: _toolchain_digest(name) for name in sorted(toolchains)},
    }


@functools.cache
def version(distribution: str) -> str:
    """Read from the package's metadata, with no import. A build's local part, as in 2.13.0+cpu, is kept."""
    if distribution == "python":
        return ".".join(map(str, sys.version_info[:2]))
    found = next(iter(metadata.distributions(name=distribution)), None)
    # Not `found.version`, which parses the whole description as an email.
    match = found and re.search(
        r"^Version: *(\S+)", found.read_text("METADATA") or found.read_text("PKG-INFO") or "", re.MULTILINE
    )
    return match[1] if match else "absent"


@functools.cache
def code_digest(module: str) -> str:
    """Covers `module` and each of ours that it imports, directly or not, at the top or in a function."""
    files: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in files and (scanned := _scan(name)):
            files[name] = scanned[0]
            pending += scanned[1]
    return digests.of_data(sorted(files.items()))


@functools.cache
def _scan(module: str) -> tuple[str, list[str]] | None:
    """A module's digest, and the names that it imports. Some of those are not modules."""
    path = ROOT.joinpath(*module.split(".")[1:])
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if not file.is_file():
        return None
    text = file.read_text(encoding="utf-8")
    imported = []
    for package, names, alone in IMPORT.findall(text):
        imported += [package or alone, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
    return digests.of_data(text), imported


@functools.cache
def _toolchain_digest(name: str) -> str:
    """Its scripts, and every platform's pins: so a machine that cannot run it still finds its results."""
    files = [*sorted(catalog.Toolchain(name).folder.glob("*.*")), catalog.FOLDER / "entry.py"]
    return digests.of_data([(file.name, file.read_text(encoding="utf-8")) for file in files])
