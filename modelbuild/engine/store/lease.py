"""A running build's hold on the store: a scratch folder, and a list of what gc must spare."""

import os
import shutil
from pathlib import Path

from filelock import FileLock, Timeout


def gate(store: Path) -> FileLock:
    """Held to add to a lease, and by gc while it deletes."""
    return FileLock(store / "locks" / "gate")


class Lease:
    """Lasts until `close`, or until its process dies."""

    def __init__(self, store: Path) -> None:
        self._gate = gate(store)
        self.folder = store / "tmp" / os.urandom(8).hex()
        self._names: set[str] = set()
        with self._gate:
            self.folder.mkdir(parents=True)
            self._alive = FileLock(self.folder / "alive", thread_local=False)
            self._alive.acquire()
            (self.folder / "uses").touch()
            sweep(store)

    def hold(self, name: str) -> None:
        """Keep the record or the object `name`. Call this before looking for it."""
        if name not in self._names:
            with self._gate, (self.folder / "uses").open("a") as uses:
                uses.write(f"{name}\n")
            self._names.add(name)

    def close(self) -> None:
        with self._gate:
            self._alive.release()
            shutil.rmtree(self.folder, ignore_errors=True)


def sweep(store: Path) -> set[str]:
    """Remove what dead builds left, and return what the living ones hold. The caller has the gate."""
    held: set[str] = set()
    for folder in store.glob("tmp/*/"):
        try:
            with FileLock(folder / "alive", blocking=False):
                pass
        except Timeout:
            held.update((folder / "uses").read_text().split())
        else:
            shutil.rmtree(folder, ignore_errors=True)
    return held
