"""A build, `clean` and `gc` remove and replace only what a build wrote."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from modelbuild.api.errors import BuildError
from modelbuild.engine.build import publish
from modelbuild.engine.store import upkeep
from modelbuild.engine.store.digests import Digests
from modelbuild.engine.store.local import Store

FOLDER = Path("artifacts/net")
STATE = Path("cache/state")


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = Store(tmp_path / "cache", Digests(), print)

    def build(texts, inputs=()):
        files = {name: store.add_bytes(text.encode()) for name, text in texts.items()}
        artifacts = {name: {"sha256": digest} for name, digest in files.items()}
        manifest = {"format": 1, "name": "net", "recipe": {}, "steps": {}, "artifacts": artifacts}
        files["manifest.json"] = store.add_bytes(json.dumps(manifest).encode())
        return publish.publish("net", files, store.folder, STATE, Digests(), inputs)[0]

    yield build
    store.close()


def write(texts, folder=FOLDER):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def held(folder=FOLDER):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "manifest.json")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


@pytest.mark.parametrize("is_link", [False, True])
@pytest.mark.parametrize("has_store", [False, True])
@pytest.mark.parametrize(
    "mine", [{}, {"best.pt": "1", "logs/train.csv": "2", "net.pkg/a/notes": "3", ".env": "4"}]
)
def test_our_files_come_and_go_around_the_users(build, mine, has_store, is_link):
    write({"precious": "5"}, Path("artifacts/.net.old"))
    if is_link:
        Path("deploy").mkdir()
        FOLDER.symlink_to("../deploy")
    write(mine)
    for ours in (
        {"net.onnx": "a", "net.pkg/a/b": "b", "net.pkg/c/d": "c"},
        {"net.xml": "d", "net.pkg/c": "e"},
    ):
        assert build(ours) and not build(ours)
        assert held() == mine | ours
        if not has_store:
            shutil.rmtree(STATE)
    publish.clean("net", STATE)
    assert held() == mine and not (FOLDER / "manifest.json").exists()
    assert (FOLDER.exists(), FOLDER.is_symlink()) == (bool(mine) or is_link, is_link)
    assert Path("artifacts/.net.old/precious").exists()


@pytest.mark.parametrize("name", ["net.onnx", "net.onnx/inside", "net.pkg", "manifest.json"])
@pytest.mark.parametrize("was_built", [False, True])
def test_a_users_file_in_the_way_is_named_and_kept(build, name, was_built):
    if was_built:
        build({"net.onnx": "old"})
        shutil.rmtree(FOLDER)
    write({name: "{}"})
    with pytest.raises(BuildError, match=f"would replace artifacts/net/{name.partition('/')[0]}"):
        build({"net.onnx": "a", "net.pkg/a": "b"})
    publish.clean("net", STATE)
    assert [path.read_text() for path in FOLDER.rglob("*") if path.is_file()] == ["{}"]


def test_an_edited_artifact_is_restored_unless_the_recipe_reads_it_and_is_never_removed(build):
    ours = {"net.onnx": "a", "net.xml": "b"}
    build(ours)
    write({"net.onnx": "edited", "manifest.json": "damaged"})
    assert build(ours) and held() == ours
    write({"net.onnx": "retrained"})
    with pytest.raises(BuildError, match="would replace"):
        build(ours, inputs=["artifacts/../artifacts/net/net.onnx"])
    build({"net.xml": "b"})
    write({"net.xml": "edited"})
    assert publish.clean("net", STATE) == ["net.onnx", "net.xml"]


def test_the_store_leaves_the_users_files_alone_however_they_are_named(tmp_path):
    digest = hashlib.sha256(b"other").hexdigest()
    names = f"""tmp/run17/best.pt tmp/{digest[:16]}/best.pt tmp/loose objects/cats/{digest} locks/{digest}.txt
        objects/{digest[:2]}/{digest}.jpg records/mine/{digest}.json data/set/.download.partial"""
    write(mine := dict.fromkeys(names.split(), "mine"), tmp_path)
    write({"uses": "", "scratch": ""}, dead := tmp_path / "tmp" / ("0" * 16))
    upkeep.collect(tmp_path, set(), 0, 0, dry_run=True)
    assert dead.exists()
    upkeep.collect(tmp_path, set(), 0, 0, dry_run=False)
    Store(tmp_path, Digests(), print).close()
    assert not dead.exists() and not list(upkeep.damaged(tmp_path))
    assert {name: text for name, text in held(tmp_path).items() if name != "locks/gate"} == mine
