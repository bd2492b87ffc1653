"""A running build's hold on the store: a scratch folder, and a list of what gc must spare."""

import errno
import os
import shutil
from pathlib import Path

from filelock import FileLock, Timeout

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


def gate(store: Path) -> FileLock:
    """Held to add to a lease, and by gc while it deletes."""
    return FileLock(store / "locks" / "gate")


class Lease:
    """Lasts until `close`, or until its process dies."""

    def __init__(self, store: Path) -> None:
        self._gate = gate(store)
        self.folder = store / "tmp" / os.urandom(8).hex()
        with self._gate:
            sweep(store)
            self.folder.mkdir(parents=True)
            (self.folder / "uses").touch()
            self._alive = FileLock(self.folder / "alive", thread_local=False)
            self._alive.acquire()

    def hold(self, name: str) -> None:
        """Keep the record or the object `name`. Call this before looking for it."""
        with self._gate, (self.folder / "uses").open("a") as uses:
            uses.write(f"{name}\n")

    def close(self) -> None:
        with self._gate:
            self._alive.release()
            shutil.rmtree(self.folder, ignore_errors=True)


def sweep(store: Path, dry_run: bool = False) -> set[str]:
    """Remove what dead builds left, and return what the living ones hold. The caller has the gate.

    tmp/ may hold the user's folders too. A lease is known by its name and by its list.
    """
    held: set[str] = set()
    for folder in store.glob(f"tmp/{'[0-9a-f]' * 16}"):
        if folder.is_symlink() or not (folder / "uses").is_file():
            continue
        try:
            with FileLock(folder / "alive", blocking=False):
                pass
        except Timeout:
            held.update((folder / "uses").read_text().split())
        else:
            if not dry_run:
                shutil.rmtree(folder, ignore_errors=True)
    return held
