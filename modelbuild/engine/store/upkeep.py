"""Measuring, checking and shrinking the store."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.engine.store import atomic, digests, lease
from modelbuild.engine.store.records import Record

HEX = "[0-9a-f]"


@dataclass(frozen=True)
class Amount:
    records: int
    files: int
    size: int


def measure(store: Path) -> Amount:
    return _amount(_records(store), _objects(store))


def damaged(store: Path) -> Iterator[tuple[Path, str]]:
    """Each entry that cannot be used, and why. Every object is read."""
    for path in _records(store):
        try:
            Record.decode(path.stem, path.read_bytes())
        except BuildError as error:
            yield path, str(error)
    for path in _objects(store):
        if digests.of_file(path) != path.name:
            yield path, f"the file {path.name[:12]} is damaged."


def collect(
    store: Path, needed: set[str], most_bytes: int | None, most_seconds: float | None, dry_run: bool
) -> Amount:
    """Remove what is too old, then the least recently used until the store is small enough.

    What is `needed` or held by a lease stays, whatever the limits. Returns what was, or would be, removed.
    """
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(lease.gate(store))
        except OSError as error:
            # With no room even for the lock's file, no build can take a lease either.
            if error.errno not in lease.DISK_FULL:
                raise
        held = needed | lease.sweep(store, dry_run)
        records, objects = _surplus(store, held, most_bytes, most_seconds)
        amount = _amount(records, objects)
        if not dry_run:
            locks = [path for path in store.glob(f"locks/{HEX * 64}") if path.name not in held]
            partials = store.glob(f"*/*/{atomic.PARTIAL_GLOB}")
            stale = [
                path for path in partials if (digests.stamp(path) or [0] * 3)[2] / 1e9 < time.time() - 86400
            ]
            for path in filter(Path.is_file, (*records, *objects, *locks, *stale)):
                path.unlink(missing_ok=True)
        return amount


def _surplus(
    store: Path, held: set[str], most_bytes: int | None, most_seconds: float | None
) -> tuple[list[Path], list[Path]]:
    objects = {path.name: path for path in _objects(store)}
    uses = {path: _files_of(path) & objects.keys() for path in _records(store)}
    users = Counter(digest for used in uses.values() for digest in used)
    # A download or an added file belongs to no record, and goes by its own age.
    uses |= {path: set() for digest, path in objects.items() if not users[digest]}
    size = sum(path.stat().st_size for path in {*uses, *objects.values()})
    oldest = time.time() - most_seconds if most_seconds is not None else 0
    gone: list[Path] = []
    for path in sorted(uses, key=lambda path: path.stat().st_mtime):
        is_due = path.stat().st_mtime < oldest or (most_bytes is not None and size > most_bytes)
        if is_due and path.stem not in held:
            users.subtract(uses[path])
            freed = [path, *(objects[digest] for digest in uses[path] - held if not users[digest])]
            size -= sum(file.stat().st_size for file in freed)
            gone += freed
    return [path for path in gone if path.suffix], [path for path in gone if not path.suffix]


def _files_of(record: Path) -> set[str]:
    try:
        return set(Record.decode(record.stem, record.read_bytes()).files.values())
    except BuildError:
        return set()


def _records(store: Path) -> list[Path]:
    return _entries(store, f"records/{HEX * 2}/{HEX * 64}.json")


def _objects(store: Path) -> list[Path]:
    return _entries(store, f"objects/{HEX * 2}/{HEX * 64}")


def _entries(store: Path, pattern: str) -> list[Path]:
    """Only what is named exactly as we name it: the folder may hold the user's files too."""
    return sorted(
        path for path in store.glob(pattern) if path.name[:2] == path.parent.name and path.is_file()
    )


def _amount(records: list[Path], objects: list[Path]) -> Amount:
    return Amount(len(records), len(objects), sum(path.stat().st_size for path in records + objects))
