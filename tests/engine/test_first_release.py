"""What the first release stored works with this one.

That release is taken from git where the clone has it. store/format1/project.json holds what `make_project`
left under it, as Latin-1 text, for a shallow clone; recipes.json has its digests of each section of a recipe.
"""

import hashlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest
import tiny
from projects import REPOSITORY

from modelbuild.cli.builds.delivery import lock_entry
from modelbuild.cli.report import manifest
from modelbuild.engine.store import lockfile
from modelbuild.recipe.catalog import Catalog
from modelbuild.recipe.project import Planner

COMMIT = "25ecad0"
KEPT = Path(__file__).parent / "store/format1"


def make_project(project, web, release):
    (web.folder / "net.onnx").write_bytes(onnx.parser.parse_model(tiny.model(2)).SerializeToString())
    project.write("recipes/net.yaml", tiny.PLAIN.replace("net.onnx", f"'{web.url}/net.onnx'"))
    tiny.add_code(project, "def make():\n    return model(open('factor').read())\n", "coded").write(
        "factor", "3"
    )
    project.env = {"PYTHONPATH": str(release), "MODELBUILD_REMOTE": "team"}
    assert str(release) in project.run("python", "-c", "import modelbuild; print(modelbuild.__file__)").out
    project.cli("lock").ok()
    project.env = {}
    (web.folder / "net.onnx").write_bytes(onnx.parser.parse_model(tiny.model(5)).SerializeToString())


@pytest.fixture(params=["run", "replayed"])
def old(request, project, web, tmp_path):
    if request.param == "replayed":
        for name, text in json.loads((KEPT / "project.json").read_bytes()).items():
            project.write(name, text.encode("latin-1"))
        return project
    archive = subprocess.run(["git", "archive", COMMIT, "modelbuild"], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip("the clone lacks the first release")
    (tmp_path / "release").mkdir()
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=tmp_path / "release", check=True)
    make_project(project, web, tmp_path / "release")
    return project


@pytest.mark.slow
def test_its_project_store_shared_cache_and_lock_file_work(old):
    before = lockfile.read(old.root / "modelbuild.lock")
    shared = {file: file.read_bytes() for file in old.root.glob("team/*/*/*")}
    assert shared and "damaged" not in old.cli("cache", "verify").ok().out
    old.write("artifacts/net/best.pt", "mine")
    old.doit("clean", "net").ok()
    assert [file.name for file in old.root.glob("artifacts/net/*")] == ["best.pt"]

    # Only the lock file now says which download is meant.
    shutil.rmtree(old.root / "cache/records")
    old.write("factor", "4")
    assert "warning" not in old.build("--offline", "--remote", "team").ok().out
    assert (tiny.factor(old), tiny.factor(old, "coded")) == (2, 4)
    assert all(file.read_bytes() == data for file, data in shared.items())

    old.write("factor", "3")
    run = old.build("--offline", "--locked", "--continue")
    reported = re.findall(r"(\w+): (\S+) is (\S+), locked as", run.out)
    assert bool(run.code) == bool(reported), run.out
    old.build("--offline").ok()
    for section, name, _ in reported:
        assert section in ("tools", "artifacts")
        now = {recipe: lock_entry(old.manifest(recipe))[section].get(name) for recipe in before}
        assert any(now[recipe] != before[recipe][section].get(name) for recipe in before)
    for recipe, entry in before.items():
        assert old.manifest(recipe)["sources"] == entry["sources"]
    old.write("factor", "4")
    digest = hashlib.sha256(b"4").hexdigest()[:12]
    old.build("coded", "--offline", "--locked").fails(
        "modelbuild.lock", *[f"factor is {digest}"] * (not reported)
    )


def test_its_recipes_keep_their_locked_digests(project, monkeypatch):
    """A new option must default to None, or every lock file would report a changed recipe."""
    monkeypatch.chdir(project.root)
    kept = json.loads((KEPT / "recipes.json").read_bytes())
    for name, case in kept.items():
        project.write(f"recipes/{name}.yaml", case["yaml"])
    planner = Planner(catalog := Catalog(project.root / "state"))
    for entry in catalog.all():
        recipe = manifest.public(planner(entry).loaded.recipe.plain())
        locked = lock_entry({"recipe": recipe, "sources": {}, "tools": {}, "artifacts": {}})["recipe"]
        assert locked == kept[entry.name]["digests"], (entry.name, recipe)


def test_a_tool_differs_by_its_release_and_not_by_its_spelling_or_its_build():
    locked = {"tools": {"onnx_graphsurgeon": "0.6.1", "torch": "2.13.0", "gone": "1"}}
    now = {"onnx-graphsurgeon": "0.7", "torch": "2.13.0+cpu", "new": "1"}
    assert lockfile.drift(locked, {"tools": now}, whole=True) == [
        "tools: onnx-graphsurgeon is 0.7, locked as 0.6.1"
    ]
