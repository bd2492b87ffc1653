"""A shared cache: a folder, a bucket or a web server with the store's layout."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.engine.addresses import local_path, redacted
from modelbuild.engine.store import atomic
from modelbuild.engine.store.filesystems import cause, is_busy, is_denied, open_url, retried
from modelbuild.engine.store.local import Store
from modelbuild.engine.store.records import Record, object_path, record_path


class Remote:
    """Never fails a build. All that is read is checked, and a fault costs one warning."""

    def __init__(self, url: str, read_only: bool, store: Store, warn: Callable[[str], None]) -> None:
        self.url = url
        self.can_read = True
        self.can_write = not read_only and not url.startswith(("http://", "https://"))
        self.has_failed = False
        self._store = store
        self._warn = warn
        self._damaged: set[str] = set()
        self._was_denied = self._has_served = False
        with self._reading():
            self._files, self._root = open_url(url)

    def close(self) -> None:
        if self._was_denied and not (self._has_served or self.has_failed):
            self._warn(
                f"{redacted(self.url)} answered 403 to every request. Either it has none of these "
                "results, or your credentials cannot read it."
            )

    def record(self, key: str) -> Record | None:
        if self.can_read:
            with self._reading():
                text = self._ask(self._files.cat_file, self._path(record_path(key)))
                try:
                    return Record.decode(key, text)
                except BuildError as error:
                    self._warn(f"in the shared cache, {error} It is not used.")
        return None

    def pull(self, digest: str) -> Path | None:
        """Bring an object into the store."""
        if self.can_read:
            with self._store.scratch() as folder, self._reading():
                self._ask(self._files.get_file, self._path(object_path(digest)), str(folder / digest))
                if self._store.add(folder / digest) != digest:
                    self._damaged.add(digest)
                    self._warn(f"in the shared cache, the file {digest[:12]} is damaged. It is not used.")
        return self._store.object(digest)

    def push(self, digest: str, file: Path) -> None:
        if self.can_write:
            with self._writing():
                if digest in self._damaged or not self._has(digest, file.stat().st_size):
                    self._put(file, object_path(digest))
                    self._damaged.discard(digest)

    def save(self, record: Record) -> None:
        """The files go first, so that no reader finds a record without them."""
        for digest in record.files.values():
            if file := self._store.object(digest):
                self.push(digest, file)
        if self.can_write:
            with self._store.scratch() as folder, self._writing():
                (folder / "record").write_bytes(record.encode())
                self._put(folder / "record", record_path(record.key))

    def _has(self, digest: str, size: int) -> bool:
        try:
            return self._ask(self._files.size, self._path(object_path(digest))) == size
        except FileNotFoundError:
            return False

    def _ask(self, request: Callable[..., Any], *arguments: str) -> Any:
        """A read. A 403 counts as a missing file, since S3 may answer so."""
        try:
            answer = retried(lambda: request(*arguments), is_busy)
        except Exception as error:
            if not is_denied(error):
                raise
            self._was_denied = True
            raise FileNotFoundError from None
        self._has_served = True
        return answer

    def _put(self, file: Path, name: str) -> None:
        if local_path(self.url) is None:
            retried(lambda: self._files.put_file(str(file), self._path(name)), is_busy)
            self._has_served = True
        else:
            # An upload to a bucket appears whole by itself; a copy into a folder does not.
            with atomic.replacing(Path(self._path(name))) as partial:
                shutil.copyfile(file, partial)

    def _path(self, name: str) -> str:
        root, mark, query = self._root.partition("?")
        return f"{root.rstrip('/')}/{name}{mark}{query}"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass
        except Exception as error:  # each file system has its own
            self.can_read = False
            self._give_up("read", error)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._give_up("write to", error)

    def _give_up(self, verb: str, error: Exception) -> None:
        if not self.has_failed:
            self._warn(
                f"cannot {verb} the shared cache {redacted(self.url)}: {cause(error)}. Going on without."
            )
        self.can_write = False
        self.has_failed = True
