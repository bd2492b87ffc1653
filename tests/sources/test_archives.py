"""An archive stays inside its folder and its limits."""

import io
import random
import tarfile
import zipfile

import pytest

from modelbuild.api.errors import BuildError
from modelbuild.engine import archives

DATA = random.Random(0).randbytes(20_000)


def tar(path, members):
    """A member's value is its bytes, or the target of a link."""
    with tarfile.open(path, "w:gz") as archive:
        for name, value in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(value, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, value
                archive.addfile(entry)
            else:
                entry.size = len(value)
                archive.addfile(entry, io.BytesIO(value))
    return path


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items():
            archive.writestr(name, value)
    return path


@pytest.fixture(params=[tar, zipped])
def pack(request, tmp_path):
    return lambda members: request.param(tmp_path / "archive", members)


def test_a_member_is_found_however_its_path_is_spelt(pack, tmp_path):
    archive = pack({"./a/modèle 1.onnx": DATA, "b": b""})
    assert archives.member(archive, "a//modèle 1.onnx", tmp_path / "out").read_bytes() == DATA


@pytest.mark.parametrize("name", ["../x", "a/../../x", "..\\x", "C:/x", "{tmp}/x"])
def test_a_member_outside_the_folder_is_refused_before_anything_is_written(pack, tmp_path, name):
    archive = pack({"first": b"", name.format(tmp=tmp_path): b""})
    with pytest.raises(BuildError, match="outside the archive's folder"):
        archives.unpack(archive, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [archive]


def test_a_link_is_never_followed(tmp_path):
    archive = tar(tmp_path / "archive", {"link": str(tmp_path), "link/x": b"x"})
    assert archives.unpack(archive, tmp_path / "out") == ["link/x"]
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(("limit", "words"), [("ANY_GROWTH", "unpacks to more"), ("MOST_MEMBERS", "members")])
def test_an_archive_past_a_limit_is_refused_before_anything_is_written(
    pack, tmp_path, monkeypatch, limit, words
):
    monkeypatch.setattr(archives, limit, 1)
    with pytest.raises(BuildError, match=words):
        archives.unpack(pack({"a": b"", "zeros": bytes(2**21)}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("length", [0, 30, 200, 10_000])
def test_a_truncated_archive_gets_a_message(pack, tmp_path, length):
    archive = pack({"a": DATA})
    archive.write_bytes(archive.read_bytes()[:length])
    with pytest.raises(BuildError, match=r"truncated|not a tar or zip"):
        archives.unpack(archive, tmp_path / "out")


def test_a_file_and_a_folder_of_one_name_get_a_message(pack, tmp_path):
    with pytest.raises(BuildError, match="a file and a folder of one name"):
        archives.unpack(pack({"a": b"", "a/b": b""}), tmp_path / "out")
