"""What a step's result owes to this installation: our code, plugins' code, and the versions of the tools.

A step's tools are the libraries that its code imports, and any more that it names in `Step.tools`.
"""

import functools
import re
import sys
from collections.abc import Iterable
from importlib import metadata
from typing import Any

from modelbuild.api.step import Step
from modelbuild.engine.execute import imports
from modelbuild.engine.store import digests
from modelbuild.engine.toolchains import catalog

ABSENT = "absent"
PARTS = ("modules", "code", "plugins", "tools", "toolchains")
"""The keys of a description."""
PLUMBING = """aiohttp click distributed doit filelock fsspec jinja2 platformdirs
    pydantic pydantic_core rattler rich typing_extensions yaml"""
"""Libraries that read recipes, move files and print. None touches a model."""
DISTRIBUTIONS = {"PIL": "pillow", "google": "protobuf"}
"""For libraries that are not called as their distribution is. Others are looked up, which is slow."""


def of_step(step: Step) -> dict[str, Any]:
    return describe(_modules(step), step.tools, step.toolchains)


def describe(modules: Iterable[str], tools: Iterable[str], toolchains: Iterable[str]) -> dict[str, Any]:
    """The part of a step's key that another machine must share to run it."""
    code = imports.code_of(modules := tuple(modules))
    used = (name for library in code.libraries - set(PLUMBING.split()) for name in _distributions(library))
    return {
        "modules": list(modules),
        "code": digests.of_data(sorted(code.ours.items())),
        "plugins": dict(sorted(code.plugins.items())),
        "tools": {name: version(name) for name in sorted(set(map(_canonical, (*tools, *used))))},
        "toolchains": {name: _toolchain_digest(name) for name in sorted(toolchains)},
    }


def outside_code(steps: Iterable[Step], planners: Iterable[str]) -> set[str]:
    """Globs of the plugins' files that these steps run, or that the modules `planners` do."""
    groups = [*map(_modules, steps), *((name,) for name in planners if not name.startswith("modelbuild."))]
    plugins = (top for modules in groups for top in imports.code_of(modules).plugins)
    return {pattern for top in plugins for pattern in imports.globs_of(top)}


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
    return match[1] if match else ABSENT


def _modules(step: Step) -> tuple[str, ...]:
    return tuple(sorted({step.function.__module__, *step.modules}))


@functools.cache
def _distributions(library: str) -> list[str]:
    name = DISTRIBUTIONS.get(library, library)
    if version(name) != ABSENT or not imports.globs_of(library):
        return [name]
    return list(_providers().get(library, [name]))


_providers = functools.cache(metadata.packages_distributions)


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@functools.cache
def _toolchain_digest(name: str) -> str:
    """Its scripts, and every platform's pins: so a machine that cannot run it still finds its results."""
    files = [*sorted(catalog.Toolchain(name).folder.glob("*.*")), catalog.FOLDER / "entry.py"]
    return digests.of_data([(file.name, file.read_text(encoding="utf-8")) for file in files])
