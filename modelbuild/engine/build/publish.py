"""Writing and cleaning artifacts/NAME/, which may be a link, and may hold the user's files too.

1. A file is ours if the folder's manifest lists it, or the store remembers publishing it.
2. Any other file stays where it is. If it has the name of an artifact, nothing is published.
3. An artifact that was edited is restored, but never removed. An input of the recipe is left alone.
4. A folder with only our files is swapped whole. In any other, the files are replaced one by one,
   and the manifest is absent until they all are.
"""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from modelbuild.api.errors import BuildError, listed
from modelbuild.engine.store import atomic, memo
from modelbuild.engine.store.digests import Digests, stamp
from modelbuild.engine.store.layout import ARTIFACTS
from modelbuild.engine.store.records import object_path
from modelbuild.engine.store.watch import Watch

CHUNK = 2**20
MANIFEST = "manifest.json"
REPORT = "report.html"


class Lost(BuildError):
    """A file that the store should have is absent or damaged."""


def folder_of(name: str) -> Path:
    return Path(ARTIFACTS, name)


def publish(
    name: str, files: dict[str, str], store: Path, state: Path, digests: Digests, inputs: Collection[str] = ()
) -> tuple[bool, Watch]:
    """Make the folder hold `files`, by digest. Returns whether it had to change, and how it stands.

    The files are copies, so that an edit to one cannot reach the store. `inputs` are the paths that
    the recipe reads.
    """
    from filelock import FileLock

    folder, ledger = folder_of(name), state / f"{name}.published"
    with FileLock(state / f"{name}.lock"):
        ours = _our_files(name, ledger, digests)
        changed = [file for file, digest in files.items() if digests.of(folder / file) != digest]
        unedited = set(_unedited(folder, ours, digests))
        read = _read_by_recipe(folder, unedited ^ files.keys(), inputs)
        obsolete = sorted(unedited - files.keys() - read)
        _check_room(folder, {*changed, *(read & files.keys())}, ours.keys() - read, obsolete)
        if changed or obsolete:
            # Before any change, so that what a killed build leaves is known as ours.
            both = {file: [*ours.get(file, ()), files.get(file)] for file in ours | files}
            memo.write(ledger, both)
            _replace(name, files, changed, obsolete, store, digests)
        memo.write(ledger, {file: [digest] for file, digest in files.items()})
        watch = Watch()
        for file, digest in files.items():
            digests.learn(folder / file, digest)
            watch.stamps[str(folder / file)] = stamp(folder / file)
    return bool(changed or obsolete), watch


def clean(name: str, state: Path) -> list[str]:
    """Remove what was published. Returns the names that stay in the folder."""
    folder, ledger, digests = folder_of(name), state / f"{name}.published", Digests()
    if not folder.is_dir():
        return []
    _remove(folder, _unedited(folder, _our_files(name, ledger, digests), digests))
    _remove_leftovers(name)
    if not (kept := sorted(os.listdir(folder))) and not _is_fixed(folder):
        folder.rmdir()
    return kept


def _our_files(name: str, ledger: Path, digests: Digests) -> dict[str, list[str | None]]:
    """Each with the digests that we may have written there."""
    from modelbuild.engine.archives import is_inside

    folder = folder_of(name)
    ours: dict[str, list[str | None]] = memo.read(ledger)
    if not _unedited(folder, ours, digests):
        ours = {}  # the folder was removed, and what is there now is someone else's
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["name"] == name and manifest.keys() >= {"format", "recipe", "steps"}:
            named = {file: entry["sha256"] for file, entry in manifest["artifacts"].items()}
            named |= {file: digests.of(folder / file) for file in (MANIFEST, REPORT)}
            ours |= {file: [*ours.get(file, ()), digest] for file, digest in named.items() if digest}
    return {
        file: known for file, known in ours.items() if is_inside(file) and not (folder / file).is_symlink()
    }


def _unedited(folder: Path, ours: dict[str, list[str | None]], digests: Digests) -> list[str]:
    return [file for file, known in ours.items() if (digests.of(folder / file) or "") in known]


def _read_by_recipe(folder: Path, files: set[str], inputs: Collection[str]) -> set[str]:
    present = {tuple(found): file for file in files if (found := stamp(folder / file))}
    stamps = (tuple(stamp(path) or ()) for path in inputs) if present else ()
    return {present[found] for found in stamps if found in present}


def _check_room(folder: Path, files: set[str], replaceable: set[str], obsolete: list[str]) -> None:
    taken = [
        folder / file
        for file in files
        if os.path.lexists(folder / file) and (file not in replaceable or (folder / file).is_dir())
        if not any(other.startswith(f"{file}/") for other in obsolete)
    ]
    parents = {parent for file in files for parent in PurePosixPath(file).parents}
    taken += [folder / path for path in parents if (folder / path).is_file() and str(path) not in obsolete]
    if taken:
        raise BuildError(
            f"publishing would replace {listed(sorted(path.as_posix() for path in taken))}, which this "
            "recipe reads or did not write. Move that away, or rename the recipe."
        )


def _replace(
    name: str, files: dict[str, str], changed: list[str], obsolete: list[str], store: Path, digests: Digests
) -> None:
    folder = folder_of(name)
    _remove_leftovers(name)
    ours = {
        folder / path
        for file in (*files, *obsolete)
        for path in (PurePosixPath(file), *PurePosixPath(file).parents)
    }
    is_swapped = not _is_fixed(folder) and all(
        path in ours and not path.is_symlink() for path in folder.rglob("*")
    )
    # Beside the files that it replaces, since a rename cannot leave its file system.
    work = (folder.parent if is_swapped else folder).resolve() / f".{name}{atomic.partial_name()}"
    try:
        for file in files if is_swapped else changed:
            _copy(store / object_path(files[file]), work / "new" / file, digests)
        if is_swapped:
            if folder.exists():
                folder.rename(work / "old")
            (work / "new").rename(folder)
            return
        _remove(folder, [*obsolete, *([MANIFEST] if MANIFEST in changed else [])])
        for file in sorted(changed, key=lambda file: file == MANIFEST):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (work / "new" / file).replace(folder / file)
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _is_fixed(folder: Path) -> bool:
    return folder.is_symlink() or os.path.ismount(folder)


def _remove(folder: Path, files: Iterable[str]) -> None:
    """Also removes the subfolders that this empties."""
    for file in files:
        (folder / file).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for parent in PurePosixPath(file).parents[:-1]:
                (folder / parent).rmdir()


def _remove_leftovers(name: str) -> None:
    folder = folder_of(name)
    for place in (folder.parent, folder):
        for leftover in place.glob(f".{name}{atomic.PARTIAL_GLOB}"):
            shutil.rmtree(leftover, ignore_errors=True)


def _copy(source: Path, target: Path, digests: Digests) -> None:
    """The bytes are checked as they pass."""
    if not source.is_file():
        raise Lost(f"the store has lost {target.name}. Build again.")
    target.parent.mkdir(parents=True, exist_ok=True)
    found = hashlib.sha256()
    with source.open("rb") as reader, target.open("wb") as writer:
        while chunk := reader.read(CHUNK):
            found.update(chunk)
            writer.write(chunk)
    if found.hexdigest() != source.name:
        digests.learn(source, found.hexdigest())
        raise Lost(f"the store's copy of {target.name} is damaged. Build again.")
