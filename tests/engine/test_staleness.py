"""Never stale, never wasteful."""

import os
import shutil

import numpy as np
import onnx
import pytest
import tiny
from projects import Project

STEPS = {"net:source", "net:surgery", "net:preprocess", "net:reference", "net:onnx"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = tiny.add(Project(tmp_path_factory.mktemp("original") / "project"))
    assert project.build().ok().built == STEPS
    return project


@pytest.fixture
def built(project, original):
    """A copy, which the store alone makes up to date."""
    for name in ("recipes", "cache/objects", "cache/records"):
        shutil.copytree(original.root / name, project.root / name, dirs_exist_ok=True)
    assert set(project.build().ok().status.values()) == {"cached"}
    assert project.artifacts() == original.artifacts()
    return project


def overwrite_keeping_time(file, data):
    before = file.stat()
    assert len(data) == before.st_size and data != file.read_bytes()
    file.chmod(0o644)
    file.write_bytes(data)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_touch_or_a_comment_runs_nothing(built):
    (built.root / "recipes/net.onnx").touch()
    built.edit("recipes/net.yaml", "targets:", "# a comment\ntargets:")
    run = built.build().ok()
    assert set(run.status.values()) == {"fresh"}
    assert len(run.out.splitlines()) == 1


def test_a_new_mean_redoes_neither_source_nor_surgery_and_going_back_redoes_nothing(built):
    before = built.artifacts()
    built.edit("recipes/net.yaml", "[1, 2, 3]", "[1, 2, 4]")
    run = built.build().ok()
    assert run.built == {"net:preprocess", "net:reference", "net:onnx"}
    assert {step["task"]: step["reason"] for step in run.steps}["net:preprocess"] == "mean changed"
    assert "(mean changed)" in run.out
    built.edit("recipes/net.yaml", "[1, 2, 4]", "[1, 2, 3]")
    assert not built.build().ok().built
    assert built.artifacts() == before


def test_an_edit_with_the_same_output_stops_the_rebuild_early(built):
    built.onnx("recipes/net.onnx", tiny.model().replace("same", "other_name"))
    assert built.build().ok().built == {"net:source", "net:surgery"}


def test_an_edit_that_keeps_size_and_time_is_seen(built):
    data = onnx.parser.parse_model(tiny.model(3.0)).SerializeToString()
    overwrite_keeping_time(built.root / "recipes/net.onnx", data)
    run = built.build().ok()
    assert run.built == STEPS
    assert "recipes/net.onnx changed" in run.out


def test_a_renamed_recipe_runs_nothing(built):
    (built.root / "recipes/net.yaml").rename(built.root / "recipes/renamed.yaml")
    assert not built.build().ok().built
    assert built.artifact("renamed", "renamed.onnx").exists()


def test_an_upgraded_tool_redoes_only_the_steps_that_use_it(built, tmp_path):
    (tmp_path / "onnxsim-99.0.dist-info").mkdir()
    (tmp_path / "onnxsim-99.0.dist-info/METADATA").write_text("Name: onnxsim\nVersion: 99.0\n")
    built.env = {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", str(tmp_path))])}
    run = built.build().ok()
    assert run.built == {"net:surgery"}
    assert "to 99.0) changed" in run.out
    built.env = {}
    assert not built.build().ok().built


def test_damaged_state_and_edited_artifacts_cost_no_step(built):
    before = built.artifacts()
    artifact = built.artifact("net", "net.onnx")
    overwrite_keeping_time(artifact, bytes(artifact.stat().st_size))
    assert not built.build().ok().built
    assert built.artifacts() == before
    built.cli("cache", "verify").ok()
    for file in built.root.glob("cache/state/*/*"):
        file.write_text('{"format": 1, "da')
    assert set(built.build().ok().status.values()) <= {"cached", "fresh"}


@pytest.mark.parametrize("damage", ["deleted", "truncated", "overwritten", "records"])
def test_a_damaged_store_is_never_served(built, damage):
    before = built.artifacts()
    for file in built.root.glob("cache/records/*/*" if damage == "records" else "cache/objects/*/*"):
        if damage == "deleted":
            file.unlink()
        elif damage == "records":
            file.write_bytes(file.read_bytes().replace(b'"summary": "', b'"summary": "x'))
        else:
            overwrite_keeping_time(file, bytes(file.stat().st_size))
            os.truncate(file, file.stat().st_size // (2 if damage == "truncated" else 1))
    shutil.rmtree(built.root / "artifacts")
    built.doit("forget" if damage == "records" else "list").ok()
    assert "net:source" in built.build().ok().built
    assert built.artifacts() == before


def test_other_samples_redo_the_verification(built):
    built.edit("recipes/net.yaml", "targets:", "verify: {samples: [samples/*.npy]}\ntargets:")
    (built.root / "recipes/samples").mkdir()
    for count, name in enumerate("ab", 1):
        np.save(built.root / f"recipes/samples/{name}.npy", np.full((3, 4, 6), count, np.uint8))
        assert built.build().ok().built == {"net:surgery", "net:reference", "net:onnx"}
        assert built.manifest("net")["verification"]["onnx"]["samples"] == count


def test_external_weights_are_in_the_key(project):
    tiny.add(project, recipe=tiny.PLAIN)
    model = onnx.parser.parse_model(tiny.model())
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(2), "factor"))
    onnx.save(
        model,
        project.root / "recipes/net.onnx",
        save_as_external_data=True,
        location="w.bin",
        size_threshold=0,
    )
    project.build().ok()
    overwrite_keeping_time(project.root / "recipes/w.bin", np.float32(5).tobytes())
    assert "recipes/w.bin changed" in project.build().ok().out
    assert tiny.factor(project) == 5
    (project.root / "recipes/w.bin").unlink()
    project.build().fails("there is no file recipes/w.bin")


@pytest.mark.slow
def test_project_code_is_redone_for_each_thing_that_it_used(project):
    code = """
import json, pathlib
import helper

def make(start):
    total = start + helper.VALUE + json.loads(pathlib.Path("config.json").read_text())
    total += sum(int(path.stem) for path in pathlib.Path("parts").iterdir())
    return model(total + 1000 * pathlib.Path("switch").exists())
"""
    tiny.add_code(project, code, args="{start: 1}")
    helper = project.write("helper.py", "VALUE = 10\n")
    project.write("config.json", "100")
    project.write("parts/0.txt", "")
    project.build().ok()
    edits = [
        (112, lambda: project.edit("recipes/net.yaml", "start: 1", "start: 2")),
        (122, lambda: overwrite_keeping_time(helper, b"VALUE = 20\n")),
        (222, lambda: project.write("config.json", "200")),
        (225, lambda: project.write("parts/3.txt", "")),
        (1225, lambda: project.write("switch", "")),
        (1235, lambda: project.write("recipes/code/helper.py", "VALUE = 30\n")),
    ]
    for expected, edit in edits:
        edit()
        project.build().ok()
        assert tiny.factor(project) == expected
    project.write("unrelated.py", "")
    project.edit("helper.py", "20", "21")
    assert not project.build().ok().built
    project.edit("recipes/code/net.py", "def make", "# a comment\ndef make")
    assert project.build().ok().built == {"net:source"}
    assert not list(project.root.glob("recipes/**/__pycache__"))


def test_an_input_replaced_in_mid_build_is_not_stored_under_the_old_key(project):
    code = """
import subprocess

def make():
    value = open("value").read()
    if value == "2":
        subprocess.run("printf 3 > value", shell=True)
    return model(value)
"""
    tiny.add_code(project, code).write("value", "2")
    project.build().ok()
    assert tiny.factor(project) == 3
    assert not project.build().ok().built
