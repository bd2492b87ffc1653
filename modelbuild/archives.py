"""Unpacking tar and zip files that nobody vouches for."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

from modelbuild.errors import BuildError, closest

MOST_BYTES = 16 * 2**30
MOST_MEMBERS = 100_000
MOST_GROWTH = 200
"""How many times its own size an archive may unpack to, past `ANY_GROWTH` bytes. Weights hardly compress."""
ANY_GROWTH = 2**30


def is_archive(path: Path) -> bool:
    return zipfile.is_zipfile(path) or tarfile.is_tarfile(path)


def unpack(archive: Path, folder: Path) -> list[str]:
    """Write the plain files of `archive` under `folder`, and return their names. Links are left out."""
    if not is_archive(archive):
        raise BuildError(f"{archive.name} is not a tar or zip archive.")
    try:
        _check(archive)
        names = []
        for name, _, reader in _members(archive):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with reader() as source, (folder / name).open("wb") as target:
                shutil.copyfileobj(source, target)
            names.append(name)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BuildError(f"the archive {archive.name} is truncated or damaged: {error}.") from None
    return sorted(names)


def member(archive: Path, name: str, folder: Path) -> Path:
    """Unpack `archive`, and return its file or folder `name`."""
    names = unpack(archive, folder)
    wanted = _inside(name)
    if not (folder / wanted).exists():
        raise BuildError(f'{archive.name} has no member "{name}". {closest(wanted, names)}')
    return folder / wanted


def _check(archive: Path) -> None:
    """From the headers alone, so that nothing is written of an archive that is refused."""
    limit = min(MOST_BYTES, max(ANY_GROWTH, MOST_GROWTH * archive.stat().st_size))
    total = 0
    for count, (_, size, _) in enumerate(_members(archive), 1):
        total += size
        if total > limit:
            raise BuildError(f"{archive.name} unpacks to more than its limit of {limit / 2**30:.3g} GiB.")
        if count > MOST_MEMBERS:
            raise BuildError(f"{archive.name} has more than the limit of {MOST_MEMBERS:,} members.")


def _members(archive: Path) -> Iterator[tuple[str, int, Callable[[], IO[bytes] | Any]]]:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for entry in tar:
                if entry.isfile():
                    yield _inside(entry.name), entry.size, partial(tar.extractfile, entry)
    else:
        with zipfile.ZipFile(archive) as zipped:
            for item in zipped.infolist():
                if not item.is_dir():
                    yield _inside(item.filename), item.file_size, partial(zipped.open, item)


def _inside(name: str) -> str:
    if not is_inside(name):
        raise BuildError(f'the archive member "{name}" would be outside the archive\'s folder.')
    return PurePosixPath(name).as_posix()


def is_inside(name: str) -> bool:
    """Whether the relative path `name` stays in its folder, on any system."""
    path = PureWindowsPath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in name
