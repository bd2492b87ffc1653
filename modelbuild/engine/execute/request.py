"""What is sent to whoever runs a step, and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class Staged:
    """An input: one file, or a folder of them."""

    files: dict[str, Path]
    """The name that the step sees, and where the content is."""
    is_folder: bool


@dataclass(frozen=True)
class Request:
    task: str
    function: str
    """MODULE:NAME."""
    options: dict[str, Any]
    inputs: dict[str, Staged]
    project: Path | None
    """The project's root, if the step runs project code."""
    environment: dict[str, Any]
    """The digests of code and the versions of tools that the step's key assumes."""
    expected: Callable[[], dict[str, Path] | None]
    """The project's files and the downloads that the step used last time; None if that is not known."""


@dataclass(frozen=True)
class Hooks:
    progress: Callable[[str], None]
    download: Callable[[str], Path]
    printed: Callable[[str], None]


@dataclass(frozen=True)
class Reply:
    files: dict[str, str]
    """The outputs' digests."""
    result: dict[str, Any]
    found: dict[str, dict[str, Any]]


class Executor(Protocol):
    def run(self, request: Request, hooks: Hooks) -> Reply: ...

    def close(self) -> None: ...
