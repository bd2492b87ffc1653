"""Whatever project code reads is an input, however it reads it."""

import contextlib
import sqlite3
import subprocess

import pytest
import tiny

from modelbuild.api.step import Job
from modelbuild.engine.execute.local import LocalExecutor
from modelbuild.engine.execute.request import Hooks, Request
from modelbuild.engine.project_code import native, places
from modelbuild.engine.project_code.session import project_code
from modelbuild.engine.store.digests import Digests
from modelbuild.engine.store.local import Store

# What the code does in a folder of its own, which holds `k` and `sub/`; and a command that changes that.
PYTHON = {
    "absent folder": ('glob.glob("new/*")', "mkdir new"),
    "nested glob": ('glob.glob("*/best")', "touch sub/best"),
    "pathlib glob": ('list(Path().glob("*/best"))', "touch sub/best"),
    "folder appears": ('os.path.isdir("new")', "mkdir new"),
    "folder goes": ('os.path.isdir("sub")', "rmdir sub"),
    "folder named cache": ('os.listdir("sub")', "touch sub/cache"),
    "access": ('os.access("new", os.R_OK)', "touch new"),
    "size": ('os.path.getsize("k")', "echo 33 > k"),
    "resolved link": ('Path("latest").resolve().read_text()', "echo 3 > k3; ln -sfn k3 latest"),
    "followed link": ('open("latest").read()', "echo 3 > k3; ln -sfn k3 latest"),
    "past a link": ('open("away/../k").read()', "echo 3 > away/../k"),
    "read and write": ('open("k", "r+").read()', "echo 3 > k"),
    "rewritten": ('text = open("k").read(); Path("k").write_text(text)', "echo 3 > k"),
    "own cache": ('Path("made").write_text("2"); open("made").read()', "echo 3 > made"),
    "threads": ('list(ThreadPoolExecutor(4).map(Path.read_text, [Path("k")] * 8))', "echo 3 > k"),
    "library looks": ('library.exists("new")', "touch new"),
    "library lists": ('library.names("sub")', "touch sub/new"),
    "submodule": ('sys.path.append(os.getcwd()); importlib.util.find_spec("sub.new")', "touch sub/new.py"),
    "module": ('sys.path.append(os.getcwd()); importlib.util.find_spec("new")', "touch new.py"),
}
NATIVE = {
    "C": ('libc.fopen(b"k", b"r")', "echo 3 > k"),
    "C finds nothing": ('libc.fopen(b"new", b"r")', "touch new"),
    "C outside": ('libc.fopen(os.path.realpath("away/../k").encode(), b"r")', "echo 3 > away/../k"),
    "SQLite": ('sqlite3.connect("d" + "b").execute("select * from t")', "cp /dev/null db"),
    "subprocess": ('os.system("cd sub; cat ../k")', "echo 3 > k"),
    "subprocess lists": ('os.system("ls sub")', "touch sub/new"),
    "fork": ('os.wait() if os.fork() else os._exit(len(open("k").read()))', "echo 3 > k"),
}
NO_INPUT = {
    "unread": ("pass", "echo 3 > k; touch new"),
    "log": ('os.path.exists("log"); open("log", "a").write("x")', "echo 3 > log"),
    "output folder": ('os.makedirs("runs/1"); Path("runs/1/out").write_text("x")', "rm -r runs"),
}
CASES = PYTHON | NATIVE | NO_INPUT
CODE = """
import ctypes, glob, importlib.util, os, sqlite3, sys, library
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

libc = ctypes.CDLL(None)

def make():
"""
STEP = """
import os
from modelbuild.api.step import Result
from modelbuild.engine.project_code.session import project_code

exists = lambda path: os.path.exists(path)
names = lambda path: os.listdir(path)

def run(job):
    with project_code(job) as load:
        load("code.py:make")()
    return Result()
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """One step in a real worker runs every case. Yields the project and what the step was seen to use."""
    top = tmp_path_factory.mktemp("inputs")
    root, code = top / "project", CODE
    for name, (statement, _) in CASES.items():
        for folder in (root / name, top / name):
            (folder / "sub").mkdir(parents=True)
            (folder / "k").write_text("2")
        (root / name / "latest").symlink_to("k")
        (root / name / "away").symlink_to(top / name / "sub")
        code += f"    os.chdir({str(root / name)!r}); {statement}\n"
    with contextlib.closing(sqlite3.connect(root / "SQLite/db")) as database:
        database.execute("create table t (k)")
    (root / "code.py").write_text(code)
    (top / "site/library-1.dist-info").mkdir(parents=True)
    (top / "site/library-1.dist-info/METADATA").write_text("Name: library\nVersion: 1\n")
    (top / "site/library.py").write_text(STEP)
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack:
        patch.setenv("PYTHONPATH", str(top / "site"))
        store = stack.enter_context(contextlib.closing(Store(root / "cache", Digests(), print)))
        executor = stack.enter_context(contextlib.closing(LocalExecutor(store, offline=True)))
        reply = executor.run(Request("net", "library:run", {}, {}, root, {}, dict), Hooks(print, None, print))
    return root, reply.found["files"]


@pytest.mark.parametrize("name", CASES)
def test_a_change_to_what_the_code_used_changes_the_key(recorded, monkeypatch, name):
    if name in NATIVE and not native.is_supported():
        pytest.skip("needs seccomp notifications")
    root, found = recorded
    monkeypatch.chdir(root)
    own = {entry: digest for entry, digest in found.items() if f"/{name}/" in f"/{entry}"}
    assert own == {entry: Digests().of_entry(entry) for entry in own}
    subprocess.run(CASES[name][1], shell=True, cwd=name, check=True)
    assert (own == {entry: Digests().of_entry(entry) for entry in own}) == (name in NO_INPUT)


def test_nothing_of_this_machine_or_this_run_is_in_the_key(recorded):
    assert [
        entry for entry in recorded[1] if entry.startswith(("/", "~", "cache/")) and "C outside" not in entry
    ] == []


def test_where_native_reads_are_not_seen_the_files_that_the_code_names_count(project, tmp_path):
    for name in ("w.safetensors", "model/weights.h5", "unnamed"):
        project.write(name, "2")
    project.write("code.py", 'def make(folder):\n    return "w.safetensors"\n')
    job = Job({}, {}, tmp_path / "out", tmp_path / "scratch", project=project.root)
    with project_code(job) as load:
        load("code.py:make")(folder="model")
    assert set(job.found.files) == {"code.py", "w.safetensors", "model/", "model/weights.h5"}


@pytest.mark.parametrize(
    ("name", "is_locked"),
    [
        ("w.pt", True),
        (".weights/w.pt", True),
        ("~/data/w.pt", True),
        ("/data/config.json", True),
        ("~/.models/named/w.pt", True),
        ("~/.config/Ultralytics/settings.json", False),
        ("~/library.toml", False),
        ("/settings/Ultralytics/settings.json", False),
        (".git/index", False),
    ],
)
def test_what_differs_between_colleagues_is_not_locked(monkeypatch, tmp_path, name, is_locked):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/colleague")
    monkeypatch.setenv("YOLO_CONFIG_DIR", "/settings")
    assert places.is_source(name, "0" * 64, {"args": {"folder": "~/.models/named"}}) == is_locked


@pytest.mark.slow
def test_retrained_safetensors_fail_the_lock_and_a_colleagues_settings_do_not(project, tmp_path):
    import numpy as np
    from safetensors.numpy import save_file

    code = """
import os, safetensors.numpy

def make(folder):
    open(os.path.expanduser("~/.config/library.json")).read()
    open("notes/today.txt").read()
    return model(safetensors.numpy.load_file(f"{folder}/model.safetensors")["k"][0])
"""
    weights = tmp_path / "run/model.safetensors"
    weights.parent.mkdir()
    save_file({"k": np.float32([2])}, weights)
    tiny.add_code(project, code, args=f"{{folder: {weights.parent}}}")
    project.edit("recipes/net.yaml", "targets:", "ignore: [../notes]\ntargets:")
    for user in ("me", "colleague"):
        project.write(tmp_path / user / ".config/library.json", user)
        project.write("notes/today.txt", user)
        project.env = {"HOME": str(tmp_path / user)}
        (project.cli("lock") if user == "me" else project.build("--locked")).ok()
    project.write("notes/today.txt", "more")
    assert "Nothing to do" in project.build().ok().out

    save_file({"k": np.float32([3])}, weights)
    project.build("--locked").fails(f"sources: {weights} is")
    project.build().ok()
    assert tiny.factor(project) == 3
