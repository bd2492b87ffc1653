"""doit's command line."""

import json
import os
import pty
import subprocess

import pytest
import tiny
from projects import PROGRAMS, Project

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("commands") / "project")
    for name in ("net_a", "net_b", "other"):
        tiny.add(project, name, tiny.PLAIN)
    tiny.add(project, "extra", tiny.PLAIN + "default: false\ndescription: Only when named\n")
    project.build("*").ok()
    return project


@pytest.mark.parametrize(
    ("words", "recipes"),
    [
        ("build net_a other", "net_a other"),
        ("build net_*", "net_a net_b"),
        ("build", "net_a net_b other"),
        ("", "net_a net_b other"),
        ("extra", "extra"),
        ("build recipes/other.yaml", "other"),
        ("build -n 2 net_a", "net_a"),
        ("build net_a -n 2 --offline", "net_a"),
        ("-n 2 build net_a -c", "net_a"),
    ],
)
def test_names_globs_and_options_come_in_any_order(built, tmp_path, words, recipes):
    run = built.doit(*words.split(), "--summary", tmp_path / "summary.json").ok()
    steps = json.loads((tmp_path / "summary.json").read_bytes())["steps"]
    assert {step["task"].partition(":")[0] for step in steps} == set(recipes.split())
    assert {step["status"] for step in steps} == {"fresh"}
    assert len(run.out.splitlines()) == 1


@pytest.mark.parametrize("words", ["build net_c", "build nix*", "info net_c", "forget net_c", "clean net_c"])
def test_an_unknown_name_gets_the_known_ones(built, words):
    built.doit(*words.split()).fails("no recipe is named", "net_a")


def test_an_unknown_option_or_step_is_refused(built):
    built.doit("build", "--fast").fails("--fast")
    built.doit("build", "net_a:onx").fails("net_a:onnx")


def test_list_shows_recipes_and_with_all_their_steps(built):
    lines = built.doit("list", "-s").ok().out.splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["U", name] for name in ("extra", "net_a", "net_b", "other")
    ]
    assert "Only when named" in lines[0]
    assert "net_a:onnx" in built.doit("list", "--all").ok().out


def test_a_no_op_imports_nothing_heavy(built):
    built.env = {"PYTHONPROFILEIMPORTTIME": "1"}
    imported = {line.rpartition("|")[2].strip() for line in built.doit("build").ok().out.splitlines()}
    planning = {line.rpartition("|")[2].strip() for line in built.cli("check").ok().out.splitlines()}
    built.env = {}
    assert "doit" in imported and "pydantic" in planning
    assert not imported & {"yaml", "pydantic", "filelock", "rich"}
    assert not (imported | planning) & {"numpy", "onnx", "torch", "openvino", "onnxruntime", "fsspec"}


def test_info_clean_and_forget_go_by_recipe(project):
    tiny.add(tiny.add(project, "other", tiny.PLAIN), recipe=tiny.PLAIN)
    assert "it has not been built" in project.doit("info", "net").out
    project.build().ok()
    before = project.artifacts()
    assert "up-to-date" in project.doit("info", "net").ok().out

    project.doit("clean", "-n", "net").ok()
    assert project.artifacts() == before
    project.doit("clean", "net").ok()
    assert {path.split("/")[0] for path in project.artifacts()} == {"other"}
    run = project.build().ok()
    assert (run.status["net:onnx"], run.status["other:onnx"]) == ("cached", "fresh")

    project.doit("ignore", "net").ok()
    assert not any(task.startswith("net:") for task in project.build().ok().status)
    project.doit("forget", "ne*").ok()
    run = project.build().ok()
    assert (run.status["net:onnx"], run.status["other:onnx"], run.built) == ("cached", "fresh", set())
    assert project.artifacts() == before
    project.doit("forget").ok()
    project.doit("clean").ok()
    assert not project.artifacts()


def test_a_projects_own_task_can_depend_on_a_recipe(project):
    tiny.add(project, recipe=tiny.PLAIN)
    project.write(
        "dodo.py",
        """
        def task_ship():
            return {"actions": ["cp artifacts/net/net.onnx shipped"], "task_dep": ["net"],
                    "file_dep": ["artifacts/net/net.onnx"], "targets": ["shipped"]}
        """,
    )
    assert ".  ship" in project.doit("ship").ok().out
    assert (project.root / "shipped").read_bytes() == project.artifact("net", "net.onnx").read_bytes()
    assert "-- ship" in project.doit("ship").ok().out
    project.edit("recipes/net.yaml", "targets", "tragets")
    assert "-- ship" not in project.doit("ship").fails("tragets").out


def test_a_matrix_builds_shared_steps_once_and_profile_traces_them(project):
    tiny.add(
        project, recipe=tiny.RECIPE.replace("onnx: {}", "onnx: {precision: $p}\nmatrix: {p: [fp32, fp16]}")
    )
    run = project.build("net", "-n", "2", "--profile", "trace.json").ok()
    steps = sorted(task.partition(":")[2] for task in run.built)
    assert steps == ["onnx", "onnx", "preprocess", "reference", "source", "surgery"]
    assert project.manifest("net-fp16")["verification"]["onnx"]["tolerance"] == 1e-2
    events = json.loads((project.root / "trace.json").read_bytes())["traceEvents"]
    assert {event["name"] for event in events if event["cat"] == "built" and event["dur"] > 0} == run.built
    assert len(project.build("net", "--rebuild").ok().built) == 6


def test_a_terminal_gets_progress_and_a_pipe_plain_lines(project):
    tiny.add(project, recipe=tiny.PLAIN)
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen(
        [PROGRAMS / "doit"], cwd=project.root, env=environment, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError), open(ours, "rb", buffering=0) as terminal:
        while True:
            shown += terminal.read(4096)
    assert process.wait() == 0
    assert b"\x1b[" in shown and b"0:00:0" in shown and b"net:onnx  built" in shown
    assert not set(project.build("--rebuild").ok().out) & set("\x1b\r")
