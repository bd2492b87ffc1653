"""format1/ holds files as the first release wrote them. Later releases must read them unedited."""

import json
from pathlib import Path

import pytest

from modelbuild.api.errors import BuildError
from modelbuild.cli.builds.delivery import lock_entry
from modelbuild.cli.report import manifest, page
from modelbuild.engine.store import lockfile
from modelbuild.engine.store.records import Record

KEPT = Path(__file__).with_name("format1")
KEY = json.loads((KEPT / "record.json").read_bytes())["key"]
READERS = {
    "modelbuild.lock": lockfile.read,
    "manifest.json": manifest.read,
    "record.json": lambda path: Record.decode(KEY, path.read_bytes()),
}


def test_the_first_lock_file_and_manifest_are_read_and_agree():
    described = manifest.read(KEPT / "manifest.json")
    assert lockfile.read(KEPT / "modelbuild.lock") == {"net": lock_entry(described)}
    assert described["artifacts"]["net.onnx"]["sha256"] in page.render(described)


def test_the_first_record_is_read():
    record = READERS["record.json"](KEPT / "record.json")
    assert list(record.files) == ["model.onnx"]
    assert record.data["summary"]


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [('"format": 1', '"format": 2', "has format 2.*Upgrade modelbuild"), ("{", "", "is damaged")],
)
def test_a_later_format_and_a_damaged_file_are_named(tmp_path, name, old, new, words):
    (tmp_path / name).write_text((KEPT / name).read_text().replace(old, new, 1))
    with pytest.raises(BuildError, match=words):
        READERS[name](tmp_path / name)
