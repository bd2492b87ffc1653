"""An error in the user's own code, shown with their lines only."""

import os
import traceback
from collections.abc import Callable
from pathlib import Path

from modelbuild.engine.addresses import redacted

MOST_FRAMES = 8


def own_lines(error: BaseException, is_own: Callable[[str], bool]) -> list[str]:
    """Those of the error and of the errors behind it, since exporters wrap what a model raises."""
    cause: BaseException | None = error
    while cause:
        frames = [frame for frame in traceback.extract_tb(cause.__traceback__) if is_own(frame.filename)]
        lines = [
            f"{_short(frame.filename)}:{frame.lineno}, in {frame.name}: {frame.line}" for frame in frames
        ]
        if isinstance(cause, SyntaxError) and is_own(cause.filename or ""):
            lines.append(f"{_short(cause.filename or '')}:{cause.lineno}: {(cause.text or '').strip()}")
        if lines:
            return lines[-MOST_FRAMES:]
        cause = cause.__cause__ or cause.__context__
    return []


def described(error: BaseException, lines: list[str]) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error).strip()
    head = "\n".join(text.splitlines()[:6])[:900]
    return redacted("\n".join([f"{type(error).__name__}: {head}".rstrip(": "), *lines]))


def _short(file: str) -> str:
    return Path(os.path.relpath(file)).as_posix()
