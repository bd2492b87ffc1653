"""The store on this machine: objects by digest, and records by key."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock

from modelbuild.api.errors import BuildError
from modelbuild.engine.store import atomic
from modelbuild.engine.store.digests import Digests, of_file
from modelbuild.engine.store.lease import DISK_FULL, Lease
from modelbuild.engine.store.records import Record, object_path, record_path


class Store:
    """Safe for threads and for other builds. What it hands out, gc leaves alone until `close`.

    A `dry` one only looks things up. It takes no lease and no lock, so it works on a full disk.
    """

    def __init__(
        self, folder: Path, digests: Digests, warn: Callable[[str], None], dry: bool = False
    ) -> None:
        self.folder = folder
        self.digests = digests
        self._warn = warn
        self.held: set[str] = set()
        """The records and objects that were asked for."""
        try:
            self._lease = None if dry else Lease(folder)
        except OSError as error:
            shrink = "`modelbuild cache gc` shrinks it, and " if error.errno in DISK_FULL else ""
            raise BuildError(
                f"cannot write to the store {folder}: {error.strerror}. {shrink}MODELBUILD_CACHE moves it."
            ) from None

    def close(self) -> None:
        if self._lease:
            self._lease.close()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder, on the store's own file system."""
        assert self._lease
        with tempfile.TemporaryDirectory(dir=self._lease.folder, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def lock(self, key: str) -> AbstractContextManager[Any]:
        """Held while `key` is worked on, so that no two builds do the same work."""
        self.hold(key)
        return FileLock(self.folder / "locks" / key) if self._lease else nullcontext()

    def hold(self, name: str) -> None:
        if self._lease and name not in self.held:
            self._lease.hold(name)
        self.held.add(name)

    def object(self, digest: str) -> Path | None:
        """The file with that digest, unless it is absent or damaged."""
        self.hold(digest)
        path = self.folder / object_path(digest)
        found = self.digests.of(path)
        if found not in (None, digest):
            self._warn(f"the stored file {digest[:12]} is damaged, and will not be used.")
        return path if found == digest else None

    def add(self, file: Path) -> str:
        """Move a file from a scratch folder into the store. What a link points to is copied."""
        is_shared = file.is_symlink() or file.stat().st_nlink > 1
        digest = (self.digests.of(file.resolve()) if is_shared else None) or of_file(file)
        if self.object(digest) is None:
            path = self.folder / object_path(digest)
            with atomic.replacing(path) as partial:
                if is_shared:
                    shutil.copyfile(file, partial)
                else:
                    file.replace(partial)
                partial.chmod(0o444)
            self.digests.learn(path, digest)
        return digest

    def add_bytes(self, data: bytes) -> str:
        with self.scratch() as folder:
            (folder / "data").write_bytes(data)
            return self.add(folder / "data")

    def record(self, key: str) -> Record | None:
        self.hold(key)
        path = self.folder / record_path(key)
        try:
            record = Record.decode(key, path.read_bytes())
        except FileNotFoundError:
            return None
        except BuildError as error:
            self._warn(f"in the store, {error} It is not used.")
            return None
        os.utime(path)  # gc goes by the last use
        for digest in record.files.values():
            self.hold(digest)
        return record

    def save(self, record: Record) -> None:
        for name in (record.key, *record.files.values()):
            self.hold(name)
        atomic.write(self.folder / record_path(record.key), record.encode())
