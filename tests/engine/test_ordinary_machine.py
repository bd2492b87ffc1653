"""`./run` and the pipelines, with a stand-in for Python and pip that only notes what it is asked."""

import shutil
import subprocess
import sys

import pytest
import yaml
from projects import REPOSITORY

from modelbuild.cli import scaffold

CPU_INDEX = "--index-url https://download.pytorch.org/whl/cpu"
STAND_IN = """#!/bin/sh
case "$*" in
    -c*) case $0 in *3.13) exit 0;; *) exit 1;; esac;;
    "-m venv"*) mkdir -p "$3/bin"; cp "$0" "$3/bin/python";;
    *"config list") echo "$CONFIG";;
    *) echo "$*" >>"$LOG";;
esac
"""


@pytest.fixture
def machine(tmp_path):
    """Runs a command in tmp_path, and returns its result and the calls of pip."""
    (programs := tmp_path / "bin").mkdir()
    for name in ("sh", "cat", "cksum", "cp", "dirname", "grep", "mkdir", "sed", "true", "uname", "xargs"):
        (programs / name).symlink_to(shutil.which(name))
    for name in ("python3.13", "python3", "pip"):
        (programs / name).write_text(STAND_IN)
        (programs / name).chmod(0o755)

    def run(*command, config=""):
        (log := tmp_path / "log").write_text("")
        env = {"PATH": str(programs), "LOG": str(log), "CONFIG": config}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        return done, log.read_text().splitlines()

    return run


@pytest.mark.parametrize(
    "config", ["global.timeout='9'", ":env:.index-url='x'", "global.extra-index-url='x'"]
)
def test_run_takes_any_fit_python_and_the_cpu_torch_unless_an_index_is_set(machine, tmp_path, config):
    for name in ("run", "constraints.txt", "pyproject.toml"):
        shutil.copy(REPOSITORY / name, tmp_path)
    done, calls = machine("./run", "true", config=config)
    assert done.returncode == 0, done.stderr
    assert [CPU_INDEX in call for call in calls] == ([False] if "index" in config else [True, False])
    assert not any("--quiet" in call for call in calls)
    assert machine("./run", "true")[1] == []

    shutil.rmtree(tmp_path / ".venv")
    (tmp_path / "bin/python3.13").unlink()
    done, _ = machine("./run", "true")
    assert done.returncode and "needs Python 3.11, 3.12 or 3.13" in done.stderr


@pytest.mark.parametrize("service", scaffold.PIPELINES)
def test_a_pipeline_takes_the_cpu_torch_and_keeps_what_a_failed_build_made(machine, tmp_path, service):
    pipeline = yaml.safe_load(scaffold.add_pipeline(tmp_path, service).read_text())
    if service == "github":
        steps = pipeline["jobs"]["build"]["steps"]
        script = next(step["run"] for step in steps if "run" in step)
        after_failure = [step.get("uses", "") for step in steps if "!cancelled()" in step.get("if", "")]
        assert {"actions/cache/save@v4", "actions/upload-artifact@v4"} <= set(after_failure)
    else:
        job = pipeline["modelbuild"]
        script = job["script"][0]
        assert job["cache"]["when"] == job["artifacts"]["when"] == "always"

    def installs(requirements, config=""):
        (tmp_path / "requirements.txt").write_text(requirements)
        done, calls = machine("sh", "-ec", script, config=config)
        assert done.returncode == 0, done.stderr
        return calls[:-1], (tmp_path / calls[-1].split()[-1]).read_text()

    frozen = "nvidia-cublas==13\nonnx==1.24\ntorch==2.13.0+cu130\ntorchvision==0.28.0\ntriton==3\n"
    cpu = f"install --no-deps {CPU_INDEX} torch==2.13.0 torchvision==0.28.0"
    assert installs(frozen) == ([cpu], "onnx==1.24\n")
    assert installs(frozen, "global.index-url='x'") == ([], frozen)
    for other in ("onnx==1.24\n", f"--extra-index-url x\n{frozen}"):
        assert installs(other) == ([], other)


def test_doit_in_a_subfolder_says_where_to_go_and_other_projects_run_as_before(project, tmp_path):
    def doit(folder, *words):
        command = [sys.executable, "-m", "doit", *words]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    done = doit(project.root / "recipes", "build", "net")
    assert done.returncode and f"cd {project.root}\n" in done.stderr
    (tmp_path / "dodo.py").write_text("def task_build():\n    return {'actions': ['touch made']}\n")
    assert doit(tmp_path, "build").returncode == 0 and (tmp_path / "made").exists()
