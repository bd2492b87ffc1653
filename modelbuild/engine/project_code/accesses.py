"""From what a step did with files to the inputs among them.

1. A file that is read, or looked for, is an input. So is a folder that is listed, and a link that is read.
2. A file that the step only writes is none. One that it also reads counts as the step left it.
3. A file that anything else changed meanwhile gets the digest `CHANGED`, so the step runs again.
"""

import contextlib
import importlib.util
import os
import re
from dataclasses import dataclass
from typing import Literal

from modelbuild.engine.project_code import places
from modelbuild.engine.project_code.native import Call
from modelbuild.engine.store import digests

CHANGED = "changed"
LIBRARY = re.compile(r"\.so(\.\d+)*$")
Use = Literal["look", "read", "write", "list", "link"]


@dataclass
class _Path:
    name: str
    stamp: digests.Stamp
    """When it was first used."""
    uses: set[Use]
    was_read_first: bool
    listing: str | None = None


class Accesses:
    def __init__(self, known: places.Places) -> None:
        self._places = known
        self._paths: dict[str, _Path] = {}

    def has(self, path: str, use: Use) -> bool:
        return path in self._paths and use in self._paths[path].uses

    def add(self, path: str, use: Use, stamp: digests.Stamp, is_relative: bool = False) -> None:
        first = _Path(self._places.name(path, is_relative), stamp, set(), use == "read")
        seen = self._paths.setdefault(path, first)
        if use == "list" and use not in seen.uses:
            seen.listing = digests.Digests().of_entry(f"{path}/")
        seen.uses.add(use)

    def add_native(self, calls: list[Call], listed: set[str]) -> None:
        """`calls` has Python's own too, which add nothing. Python has judged the folders in `listed`."""
        opened = [(places.absolute(call.path, call.folder), call) for call in calls if call.path]
        # Another Python lists the folders that it imports from.
        modules = [path.replace("/__pycache__", "") for path, _ in opened if path.endswith((".py", ".pyc"))]
        judged = listed | {os.path.realpath(folder) for folder in set(map(os.path.dirname, modules))}
        for path, call in opened:
            if "__pycache__" in path and call.stamp:  # it reads this in place of the source
                with contextlib.suppress(ValueError):
                    path = importlib.util.source_from_cache(path)
                    call = call._replace(stamp=digests.stamp(path))
            if self._places.is_input(path) and not self._places.is_on_the_way(path):
                for use in self._uses(path, call, judged):
                    self.add(path, use, call.stamp, call.path.startswith(".."))

    def _uses(self, path: str, call: Call, judged: set[str]) -> tuple[Use, ...]:
        is_near = self._places.is_near(path)
        if call.flags is None:
            return ("link",) if is_near else ()
        if call.flags & os.O_DIRECTORY:
            return ("list",) if is_near and os.path.realpath(path) not in judged else ()
        uses = uses_of(call.flags)
        if uses == ("write",):
            # A subprocess that rewrites what the step has read makes it run again.
            is_ours = os.path.exists(f"/proc/self/task/{call.thread}")
            return () if is_near and self.has(path, "read") and not is_ours else uses
        return uses if is_near or (call.stamp and not LIBRARY.search(path)) else ()

    def inputs(self) -> dict[str, str | None]:
        """Each name with its digest."""
        found: dict[str, str | None] = {}
        now = digests.Digests().of_entry
        written_in = {os.path.dirname(path) for path, seen in self._paths.items() if "write" in seen.uses}
        for path, seen in self._paths.items():
            if "list" in seen.uses:
                found[f"{seen.name}/"] = now(f"{path}/") if path in written_in else seen.listing
            if "link" in seen.uses and os.path.islink(path):
                found[seen.name + digests.LINK] = now(path + digests.LINK)
            if os.path.isdir(path):
                is_asked = "look" in seen.uses and seen.uses.isdisjoint({"write", "list"})
                if is_asked and self._places.is_near(path) and not self._places.is_on_the_way(path):
                    found[seen.name] = digests.FOLDER if seen.stamp else CHANGED
            elif "write" in seen.uses:
                is_kept = seen.was_read_first or os.path.exists(path)
                is_state = not self._places.is_near(path) and digests.stamp(path) != seen.stamp
                if "read" in seen.uses and is_kept and not is_state:
                    found[seen.name] = now(path)
            elif not seen.uses.isdisjoint({"look", "read"}):
                digest = now(path)
                is_special = os.path.exists(path) and not os.path.isfile(path)
                is_steady = is_special or digests.stamp(path) == seen.stamp
                found[seen.name] = digest if is_steady else CHANGED
        return found


def uses_of(flags: int) -> tuple[Use, ...]:
    """What an `open` with these flags may do."""
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        return ("write",)
    return ("read", "write") if flags & os.O_RDWR else ("read",)
