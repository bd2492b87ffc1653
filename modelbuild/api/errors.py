"""The one exception for what a user can mend, and the hints that go with it."""

import importlib.util
from collections.abc import Iterable

Key = tuple[str | int, ...]
"""A place in a recipe, such as ("surgery", 1, "extract")."""


class BuildError(Exception):
    """Printed as a message with no traceback. `key` leads to the recipe's file and line."""

    def __init__(self, message: str, key: Key = ()) -> None:
        super().__init__(message)
        self.key = key


class Stopped(BuildError):
    """Work that ends because of a failure or an interrupt that has been reported already."""


class Unsupported(BuildError):
    """A model cannot be read or run here, though nothing is wrong with it."""


def closest(name: str, candidates: Iterable[str]) -> str:
    """A sentence that offers the nearest spellings or, when none is near, lists what there is."""
    import difflib

    known = sorted(set(candidates))
    by_lower = {candidate.lower(): candidate for candidate in known}
    if near := difflib.get_close_matches(name.lower(), by_lower, n=3):
        return f"Closest: {', '.join(by_lower[match] for match in near)}."
    return f"There are: {listed(known)}." if known else "There are none."


def listed(names: Iterable[str], most: int = 12) -> str:
    """Names joined by commas, cut short after `most`."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def require(module: str, extra: str) -> None:
    """Fail with the way to install `module`, unless it is there."""
    if importlib.util.find_spec(module) is None:
        raise BuildError(f"this needs {module}, which is not installed. Install modelbuild[{extra}].")


def printable(text: str) -> str:
    """With control characters spelt out: a tensor's name may hold a line break, or an escape code."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
