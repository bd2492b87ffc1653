"""Downloads, which are kept in the store by digest."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.engine.addresses import redacted
from modelbuild.engine.store import digests
from modelbuild.engine.store.cache import Cache
from modelbuild.engine.store.filesystems import cause, open_url, retried
from modelbuild.engine.store.records import Record

Progress = Callable[[str], None]


class WrongDigest(BuildError):
    def __init__(self, address: str, wanted: str, found: str) -> None:
        super().__init__(f"{redacted(address)} has the SHA-256\n{found}, not\n{wanted}.")


class Downloads:
    """With `update`, an address is looked up anew, once, whatever the store remembers of it."""

    def __init__(self, cache: Cache, offline: bool, update: bool) -> None:
        self._cache = cache
        self._offline = offline
        self._update = update
        self._seen: dict[str, str] = {}

    def digest(self, url: str, progress: Progress) -> str:
        """That of an address with no pin: what it gave when it was first downloaded."""
        store = self._cache.store
        with store.lock(key := _key(url)):
            if url not in self._seen:
                record = None if self._update else self._cache.local(key)
                if record is None or (record.data.get("builds") is False and not self._offline):
                    store.save(record := Record(key, {"download": self._download(url, None, progress)}))
                self._seen[url] = record.files["download"]
        return self._seen[url]

    def report(self, url: str, builds: bool) -> None:
        """Note how a recipe fared with an unpinned download.

        One that has only ever failed may be a server's error page, so the next build asks again.
        """
        store = self._cache.store
        with contextlib.suppress(OSError), store.lock(key := _key(url)):
            record = store.record(key)
            if record and record.data.get("builds") not in (True, builds):
                store.save(replace(record, data={"builds": builds}))

    def fetch(self, url: str, digest: str, progress: Progress) -> Path:
        """The file with that digest. `url` is used only if no cache has it."""
        with self._cache.store.lock(digest):
            if path := self._cache.object(digest):
                return path
            found = self._download(url, digest, progress)
            if found != digest or not (path := self._cache.store.object(digest)):
                raise WrongDigest(url, digest, found)
            return path

    def _download(self, url: str, digest: str | None, progress: Progress) -> str:
        by_hand = "\nIf you have the file, `modelbuild cache add FILE` stores it." if digest else ""
        if self._offline:
            raise BuildError(f"{redacted(url)} is not in the store, and the build is offline.{by_hand}")
        with self._cache.store.scratch() as folder:
            try:
                files, path = open_url(url)
                retried(
                    lambda: files.get_file(path, str(folder / "download"), callback=_callback(url, progress))
                )
            except Exception as error:  # each file system has its own
                raise BuildError(f"cannot download {redacted(url)}: {cause(error)}.{by_hand}") from None
            if _is_page(folder / "download", url) and digests.of_file(folder / "download") != digest:
                raise BuildError(
                    f"{redacted(url)} is an HTML page, perhaps a login, and not the file itself.{by_hand}"
                )
            return self._cache.store.add(folder / "download")


def _key(url: str) -> str:
    return digests.of_data(["download", redacted(url)])


def _is_page(file: Path, url: str) -> bool:
    with file.open("rb") as stream:
        start = stream.read(512).lstrip().lower()
    return start.startswith((b"<!doctype html", b"<html")) and not file_name(url).endswith((".html", ".htm"))


def file_name(url: str) -> str:
    return url.partition("?")[0].rstrip("/").rpartition("/")[2].strip(".") or "download"


def _callback(url: str, progress: Progress) -> Any:
    from fsspec.callbacks import Callback

    def show(size: int | None, done: int, **_: Any) -> None:
        whole = f" of {size / 1e6:.1f}" if size else ""
        progress(f"downloading {file_name(url)}: {done / 1e6:.1f}{whole} MB")

    return Callback(hooks={"progress": show})
