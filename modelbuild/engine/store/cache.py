"""The store and the shared cache, as one."""

from dataclasses import replace
from pathlib import Path

from modelbuild.engine.store.local import Store
from modelbuild.engine.store.records import Record
from modelbuild.engine.store.remote import Remote


class Cache:
    def __init__(self, store: Store, remote: Remote | None) -> None:
        self.store = store
        self.remote = remote

    def object(self, digest: str) -> Path | None:
        """The file with that digest in the store, fetched if need be."""
        return self.store.object(digest) or (self.remote.pull(digest) if self.remote else None)

    def local(self, key: str) -> Record | None:
        """The store's record, unless a file that it should have is lost."""
        record = self.store.record(key)
        if record and (record.borrowed or all(map(self.store.object, record.files.values()))):
            return record
        return None

    def borrow(self, key: str) -> Record | None:
        """The shared cache's record. Its files stay there until they are asked for."""
        if record := self.remote and self.remote.record(key):
            self.store.save(replace(record, borrowed=True))
        return record or None

    def share(self, record: Record) -> bool:
        """Give the shared cache a result that was built without it. Returns whether it lacked that."""
        if (
            self.remote
            and self.remote.can_write
            and not record.borrowed
            and not self.remote.record(record.key)
        ):
            self.remote.save(record)
            return True
        return False

    def save(self, record: Record) -> None:
        self.store.save(record)
        if self.remote:
            self.remote.save(record)
