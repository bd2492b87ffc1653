"""Writing artifacts/NAME/. At any moment it is the old whole, the new whole or absent."""

import hashlib
import os
import shutil
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.engine.store.digests import Digests, stamp
from modelbuild.engine.store.layout import ARTIFACTS
from modelbuild.engine.store.records import object_path
from modelbuild.engine.store.watch import Watch

CHUNK = 2**20


class Lost(BuildError):
    """A file that the store should have is absent or damaged."""


def folder_of(name: str) -> Path:
    return Path(ARTIFACTS, name)


def publish(
    name: str, files: dict[str, str], store: Path, state: Path, digests: Digests
) -> tuple[bool, Watch]:
    """Make the folder hold `files`, by digest. Returns whether it had to change, and how it stands.

    The files are copies, so that an edit to one cannot reach the store.
    """
    from filelock import FileLock

    folder = folder_of(name)
    new, old = (folder.with_name(f".{name}.{role}") for role in ("new", "old"))
    with FileLock(state / f"{name}.lock"):
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
        present = {path.name for path in folder.glob("*")}
        differs = present != files.keys() or any(digests.of(folder / file) != files[file] for file in files)
        if differs:
            try:
                new.mkdir(parents=True)
                for file, digest in files.items():
                    _copy(store / object_path(digest), new / file, digests)
                if os.path.lexists(folder):
                    folder.rename(old)
                new.rename(folder)
            finally:
                for leftover in (new, old):
                    shutil.rmtree(leftover, ignore_errors=True)
        watch = Watch()
        for file, digest in files.items():
            digests.learn(folder / file, digest)
            watch.stamps[str(folder / file)] = stamp(folder / file)
    return differs, watch


def _copy(source: Path, target: Path, digests: Digests) -> None:
    """The bytes are checked as they pass."""
    if not source.is_file():
        raise Lost(f"the store has lost {target.name}. Build again.")
    found = hashlib.sha256()
    with source.open("rb") as reader, target.open("wb") as writer:
        while chunk := reader.read(CHUNK):
            found.update(chunk)
            writer.write(chunk)
    if found.hexdigest() != source.name:
        digests.learn(source, found.hexdigest())
        raise Lost(f"the store's copy of {target.name} is damaged. Build again.")
