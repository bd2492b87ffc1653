"""A step: a pure function from files and options to files and a small record.

`Step` is the plan, as plain data. `Job` is what its function is given, and `Result` what it returns.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelbuild.api.errors import Key


@dataclass(frozen=True)
class File:
    """A file of the project, by its path from the project's root."""

    path: str
    key: Key = ()


@dataclass(frozen=True)
class Files:
    """The files that match these globs. The job gets a folder in which they sort by glob, then path."""

    patterns: tuple[str, ...]
    key: Key = ()


@dataclass(frozen=True)
class Url:
    """A download, or one member of a downloaded archive."""

    url: str
    sha256: str | None = None
    member: str | None = None
    key: Key = ()


@dataclass(frozen=True)
class Repository:
    """A git repository at a branch, tag or commit. The job gets a tar file of it.

    Of a model on the Hugging Face hub, hf://OWNER/NAME, it gets a folder with the settings and the weights.
    """

    url: str
    ref: str
    key: Key = ()


@dataclass(frozen=True)
class Output:
    """The files of an earlier step, as a folder. `only` narrows them, and so the key, by globs."""

    step: str
    only: tuple[str, ...] = ("*",)


@dataclass(frozen=True)
class RecipeGraph:
    """Another recipe's graph after its surgery, as a folder."""

    recipe: str
    key: Key = ()


Input = File | Files | Url | Repository | Output | RecipeGraph


@dataclass(frozen=True)
class Found:
    """The inputs that project code was seen to use as it ran."""

    files: dict[str, str | None] = field(default_factory=dict)
    """Path from the project's root to digest; None if it was absent. A folder's path ends in a slash."""
    packages: dict[str, str] = field(default_factory=dict)
    urls: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """One run of a step. Inputs are read-only; what is left in `out` is stored."""

    options: Mapping[str, Any]
    inputs: Mapping[str, Path]
    out: Path
    scratch: Path
    progress: Callable[[str], None] = lambda text: None
    project: Path = Path()
    """The project's root. Only for steps that set `runs_project_code`, as is `found`."""
    found: Found = field(default_factory=Found)
    download: Callable[[str], Path] = Path
    """Gets a URL or a project's file that the step learns of as it runs. It joins the step's key."""


@dataclass(frozen=True)
class Result:
    """What a step has to say. It goes into manifest.json, so it holds no time and no absolute path."""

    summary: str = ""
    """Ends the step's line of output."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    verification: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    """The key of a step covers all of this but `name`, `key` and `publish`."""

    name: str
    function: Callable[[Job], Result]
    """A module-level function. Its module, and ours that it imports, are in the key."""
    key: Key
    """Where in the recipe an error points when it names no place of its own."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Plain JSON."""
    inputs: Mapping[str, Input] = field(default_factory=dict)
    tools: tuple[str, ...] = ()
    """The installed distributions whose version can change the result."""
    toolchains: tuple[str, ...] = ()
    publish: tuple[str, ...] = ()
    """Globs of the outputs that go to artifacts/NAME/. There, `model.X` is named `NAME.X`."""
    runs_project_code: bool = False
    """Gives the step a process of its own."""
    modules: tuple[str, ...] = ()
    """Modules that the function loads by name. They join the key as its own module does."""
