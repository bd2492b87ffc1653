"""Unpacking tar and zip files that nobody vouches for."""

import gzip
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from modelbuild.api.errors import BuildError, closest

MOST_BYTES = 16 * 2**30
MOST_MEMBERS = 100_000
MOST_GROWTH = 200
"""How many times its own size an archive may unpack to, past `ANY_GROWTH` bytes. Weights hardly compress."""
ANY_GROWTH = 2**30
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError)


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], Any] | None
    """None for a folder, a link or a device."""


def is_archive(path: Path) -> bool:
    try:
        return path.is_file() and (zipfile.is_zipfile(path) or tarfile.is_tarfile(path))
    except DAMAGE:
        return False


def unpack(archive: Path, folder: Path) -> list[str]:
    """Write the plain files of `archive` under `folder`, and return their names. Links are left out."""
    if not is_archive(archive):
        raise BuildError(f"{archive.name} is not a tar or zip archive.")
    try:
        _check(archive)
        return sorted({_write(item, folder) for item in _members(archive) if item.open})
    except DAMAGE as error:
        raise BuildError(f"the archive {archive.name} is truncated or damaged: {error}.") from None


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
    for count, item in enumerate(_members(archive), 1):
        if item.open:
            _inside(item.name)
        total += item.size
        if total > limit:
            raise BuildError(f"{archive.name} unpacks to more than its limit of {limit / 2**30:.3g} GiB.")
        if count > MOST_MEMBERS:
            raise BuildError(f"{archive.name} has more than the limit of {MOST_MEMBERS:,} members.")


def _members(archive: Path) -> Iterator[_Member]:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for entry in tar:
                reader = partial(tar.extractfile, entry) if entry.isfile() else None
                yield _Member(entry.name, entry.size, reader)
    else:
        with zipfile.ZipFile(archive) as zipped:
            for item in zipped.infolist():
                is_file = not item.is_dir() and not stat.S_ISLNK(item.external_attr >> 16)
                yield _Member(item.filename, item.file_size, partial(zipped.open, item) if is_file else None)


def _write(item: _Member, folder: Path) -> str:
    assert item.open
    name = _inside(item.name)
    try:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with item.open() as source, (folder / name).open("wb") as target:
            shutil.copyfileobj(source, target)
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        raise BuildError(f'the archive has a file and a folder of one name, at "{name}".') from None
    except RuntimeError:  # zipfile has no class for either
        raise BuildError(f'the archive member "{name}" is encrypted, or packed by a rare method.') from None
    return name


def _inside(name: str) -> str:
    if not is_inside(name):
        raise BuildError(f'the archive member "{name}" would be outside the archive\'s folder.')
    return PurePosixPath(name).as_posix()


def is_inside(name: str) -> bool:
    """Whether the relative path `name` stays in its folder, on any system."""
    path = PureWindowsPath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in name
