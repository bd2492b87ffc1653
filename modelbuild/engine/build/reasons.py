"""Why a step runs again, from the very descriptions that its keys are the digests of."""

from collections.abc import Iterator
from typing import Any

from modelbuild.api.errors import listed
from modelbuild.engine.store.digests import LINK


def why(before: dict[str, Any], now: dict[str, Any], titles: dict[str, str]) -> str:
    """`titles` has the user's name for each input. Returns "" if the two descriptions agree."""
    changes = list(_options("options", before["options"], now["options"]))
    changes += [titles.get(name, name) for name in _differing(before["inputs"], now["inputs"])]
    for kind in ("files", "urls"):
        old, new = before["found"][kind], now["found"][kind]
        # What only one run used is a consequence of some other change.
        changes += [name.removesuffix(LINK) for name in _differing(old, new) if name in old and name in new]
    old, new = (description["tools"] | description["found"]["packages"] for description in (before, now))
    changes += [
        f"{name} ({old[name]} to {new[name]})" for name in _differing(old, new) if name in old and name in new
    ]
    changes += [f"the code of {name}" for name in _differing(before.get("plugins", {}), now["plugins"])]
    if before.get("ignore", []) != now["ignore"]:
        changes.append("ignore")
    if not changes and any(before[part] != now[part] for part in ("function", "code", "toolchains")):
        changes = ["modelbuild"]
    if not changes and before != now:
        changes = ["an input"]
    return f"{listed(dict.fromkeys(changes), 3)} changed" if changes else ""


def _differing(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [name for name in now | before if before.get(name) != now.get(name)]


def _options(name: str, before: Any, now: Any) -> Iterator[str]:
    """The innermost keys that differ."""
    if isinstance(before, dict) and isinstance(now, dict):
        for key in _differing(before, now):
            yield from _options(key, before.get(key), now.get(key))
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for old, new in zip(before, now, strict=True):
            yield from _options(name, old, new)
    elif before != now:
        yield name
